"""What consolidation makes of one node. It is worked out when someone asks, and not logged."""

from controller.model.reason import Reason
from controller.model.reasons import consolidation as reasons
from controller.planning.disruption.consolidate import judged
from controller.planning.disruption.consolidation import holds
from controller.planning.disruption.consolidation.market import Market
from controller.planning.disruption.consolidation.moves import Move
from controller.planning.disruption.consolidation.neighbourhood import Neighbourhood, partition
from controller.planning.disruption.consolidation.proposals import proposal
from controller.planning.disruption.consolidation.search import THOROUGH, Search
from controller.planning.disruption.validation import validate
from controller.planning.snapshot.cluster import ClusterSnapshot


def prospect(snapshot: ClusterSnapshot, name: str) -> Reason:
    """Why the node would be replaced, or why not. It must be in the view."""
    areas = [names for part in partition(snapshot) for names in part]
    names = next(each for each in areas if name in each)
    area = Neighbourhood(Market(snapshot), names, among=1, first=name)
    if blocker := area.blocker(name):
        return blocker
    hold = area.hold(name) or holds.start_blocker(snapshot)
    for change, outcome in () if hold else judged([area]):
        if any(victim.node == name for each in change.removals for victim in each.victims):
            refusal = outcome if isinstance(outcome, Reason) else None
            return reasons.WouldBeReplaced(change.motive, refusal)
    with_others = (move for move in area.quick_moves if name in (v.name for v in move.victims))
    alone = Search(area.hosts, area.offers, area.objection, THOROUGH, area.work)
    move = alone.cheapest_without(name)
    move = move if move and move.gain > 0 else next(with_others, move)
    if move and move.gain > 0:
        return _would_go(area, move, hold)
    anything = Search(area.hosts, area.all_offers, lambda _: None, THOROUGH, area.work)
    barred = anything.cheapest_without(name)
    if barred and barred.gain > 0:
        return _would_go(area, barred, area.objection(barred) or hold)
    if move is None or move.saving <= 0:
        return reasons.NothingCheaper(move and area.bill(move))
    costs = area.market.costs
    needed = costs.in_money(move.saving - move.gain)
    return reasons.SavesTooLittle(area.bill(move), needed, costs.assumed)


def _would_go(area: Neighbourhood, move: Move, blocker: Reason | None) -> Reason:
    motive = reasons.CostsLess(area.bill(move))
    outcome = blocker or validate(area.market.snapshot, proposal(area, move, motive))
    return reasons.WouldBeReplaced(motive, outcome if isinstance(outcome, Reason) else None)
