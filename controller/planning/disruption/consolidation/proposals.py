"""Turns a move of the search into a change of capacity."""

from collections import Counter

from controller.model.change import CapacityChange
from controller.model.events.removal import Victim
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.reason import Reason
from controller.model.reasons.consolidation import ProbesStock
from controller.planning.disruption.consolidation.market import Market
from controller.planning.disruption.consolidation.moves import Move
from controller.planning.disruption.consolidation.neighbourhood import Neighbourhood
from controller.planning.disruption.selection import removal_of


def proposal(area: Neighbourhood, move: Move, motive: Reason) -> CapacityChange:
    removals = tuple(
        removal_of(each.group, [Victim(each.machine.key, each.machine.uid, each.node.key, motive)])
        for each in area.candidates(move.in_turn)
    )
    counts = Counter(offer.name for offer in move.launches)
    return CapacityChange(motive, _launches(area.market, counts, motive), removals)


def with_caution(market: Market, change: CapacityChange) -> CapacityChange:
    """A group that has failed is asked for one node only, and nothing else is bought beside it."""
    if sum(len(launch.nodes) for launch in change.launches) > 1:
        for key in (launch.group for launch in change.launches):
            if market.snapshot.groups[key].record.has_failed:
                motive = ProbesStock(key, change.motive)
                return CapacityChange(motive, _launches(market, Counter([key]), motive))
    return change


def _launches(market: Market, counts: Counter[str], motive: Reason) -> tuple[ScaleUpDecided, ...]:
    order, launches = market.order.trial(), []
    for key, count in counts.items():
        candidate = market.sellers[key].candidate
        for index in range(count):
            order.add(candidate, f"{key}:{index}")
        launches.append(order.launch(candidate, motive, candidate.group.replicas_for(count)))
    return tuple(launches)
