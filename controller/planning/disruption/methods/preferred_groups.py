"""Moves pods back to a group that the priority expander prefers, as after a fallback."""

from collections.abc import Iterator

from controller.model.change import CapacityChange
from controller.model.reason import Reason
from controller.model.reasons.consolidation import BackToPreferred
from controller.planning.disruption.consolidation.moves import Move
from controller.planning.disruption.consolidation.neighbourhood import Neighbourhood
from controller.planning.disruption.consolidation.proposals import proposal
from controller.planning.disruption.consolidation.search import THOROUGH, Search
from controller.planning.disruption.method import Method

WORK_PER_NODE = 50_000


class PreferredGroups(Method):
    """The priorities are the user's word, so neither the saving nor the zones are weighed."""

    def propose(self, area: Neighbourhood) -> Iterator[CapacityChange]:
        market = area.market
        hosts = area.hosts_now() if market.priorities else []

        def objection(move: Move) -> Reason | None:
            old, new = area.candidates(move.victims), [each.name for each in move.launches]
            return market.objection(old, new) or area.over_allowance(move)

        for host in (each for each in hosts if each.may_go and each.pods):
            own = market.priority(area.candidates([host])[0].group.key)
            better = [
                offer
                for offer in area.offers
                if market.priority(offer.name) > own and all(map(offer.room.fits, host.pods))
            ]
            if not better:
                continue
            best = max(market.priority(offer.name) for offer in better)
            offers = [offer for offer in better if market.priority(offer.name) == best]
            search = Search(hosts, offers, objection, THOROUGH, WORK_PER_NODE)
            if move := search.cheapest_without(host.name):
                group = (move.launches or offers)[0].name
                yield proposal(area, move, BackToPreferred(group, best, area.bill(move)))
