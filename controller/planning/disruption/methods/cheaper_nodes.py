"""Removes nodes whose pods fit elsewhere, and replaces nodes by cheaper ones."""

from collections.abc import Iterator
from dataclasses import replace

from controller.model.change import CapacityChange
from controller.model.reason import Reason
from controller.model.reasons.consolidation import CostsLess
from controller.planning.disruption.consolidation.moves import Move
from controller.planning.disruption.consolidation.neighbourhood import Neighbourhood
from controller.planning.disruption.consolidation.proposals import proposal
from controller.planning.disruption.consolidation.search import THOROUGH, Search
from controller.planning.disruption.method import Method


class CheaperNodes(Method):
    def propose(self, area: Neighbourhood) -> Iterator[CapacityChange]:
        for move in _moves(area) if area.quick_moves else ():
            yield proposal(area, move, CostsLess(area.bill(move)))


def _moves(area: Neighbourhood) -> Iterator[Move]:
    """If the best is refused: its first step alone, and then the best without that step."""

    def objection(move: Move) -> Reason | None:
        return area.objection(move) or area.over_allowance(move)

    hosts, work = area.hosts_now(), 3 * area.work
    while path := Search(hosts, area.offers, objection, THOROUGH, work).best_path():
        # The rest of the cluster may have the room that this neighbourhood lacks.
        bare = Move(path[-1].victims)
        first = () if area.is_everything or objection(bare) else (bare,)
        yield from dict.fromkeys((*first, path[-1], path[0]))
        refused = {each.name for each in path[0].victims}
        hosts = [replace(each, disruption=None) if each.name in refused else each for each in hosts]
        work = area.work // 2
