"""A pass that searches one part of the cluster: estimates its savings, and asks for proposals."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from controller.model.change import CapacityChange
from controller.model.event import Decision
from controller.model.reason import Reason
from controller.model.reasons.consolidation import AnotherReplacement
from controller.planning.disruption.consolidation import holds, savings
from controller.planning.disruption.consolidation.market import Market
from controller.planning.disruption.consolidation.neighbourhood import Neighbourhood, partition
from controller.planning.disruption.consolidation.proposals import with_caution
from controller.planning.disruption.decide import Slice
from controller.planning.disruption.methods import METHODS
from controller.planning.disruption.validation import validate
from controller.planning.snapshot.cluster import ClusterSnapshot

MOST_PROPOSALS = 10
"""For each method, in one pass. Each costs a removal simulation of its own."""


def consolidate(snapshot: ClusterSnapshot, cursor: int, is_urgent: Callable[[], bool]) -> Slice:
    parts = partition(snapshot)
    is_on = any(group.settings.consolidate for group in snapshot.node_groups)
    hold = holds.start_blocker(snapshot) if is_on else None
    # During a replacement, an estimate would count the old nodes and the new.
    if cursor >= len(parts) or (isinstance(hold, AnotherReplacement) and not cursor):
        return Slice([], 0)
    market, among = Market(snapshot, is_urgent), sum(map(len, parts))
    areas = [Neighbourhood(market, names, among) for names in parts[cursor]]
    decisions: list[Decision] = []
    estimate = savings.estimate(areas, cursor, len(parts))
    if savings.is_news(estimate, snapshot.ledger.consolidation.estimates):
        decisions.append(estimate)
    if is_on and not hold:
        areas.sort(key=lambda area: -sum(move.gain for move in area.quick_moves))
        changes = (outcome for _, outcome in judged(areas))
        if change := next((each for each in changes if isinstance(each, CapacityChange)), None):
            decisions += with_caution(market, change).as_replacement()
    return Slice(decisions, (cursor + 1) % len(parts))


def judged(
    areas: Sequence[Neighbourhood],
) -> Iterator[tuple[CapacityChange, CapacityChange | Reason]]:
    """The proposals of all methods, best first, each with what validation makes of it."""
    snapshot = areas[0].market.snapshot
    for method in METHODS:
        proposals = (each for area in areas for each in method.propose(area))
        for each in islice(proposals, MOST_PROPOSALS):
            yield each, validate(snapshot, each)
