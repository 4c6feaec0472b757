"""Our reasons for keeping a node, under the numbers that Cluster Autoscaler's metric uses."""

from collections import Counter
from collections.abc import Mapping

from controller.model.reason import Reason
from controller.model.reasons import blockers, keeping, removal
from controller.state.idleness import Idleness

NOT_UNNEEDED_LONG_ENOUGH = 4
NOT_UNREADY_LONG_ENOUGH = 5
ANY_OTHER = 12

NUMBERS: Mapping[type[Reason], int] = {
    keeping.OptedOut: 1,
    keeping.TurnedOff: 2,
    keeping.InNoGroup: 3,
    keeping.AtMinimum: 6,
    removal.WouldUndercutMinimum: 6,
    keeping.TotalAtMinimum: 9,
    keeping.OnItsWayOut: 10,
    keeping.WellUsed: 11,
    keeping.RecentlyFailed: 13,
    keeping.NoPlaceForPod: 14,
    keeping.MayBeCrowdedOut: 14,
    keeping.MayBeStranded: 14,
    keeping.DrainWouldStall: 15,
    blockers.PodBlocks: 15,
    blockers.RunsToCompletion: 18,
}


def count_unremovable(idleness: Idleness) -> Counter[int]:
    counts = Counter(_number(kept.reason) for kept in idleness.kept.values())
    for timer in idleness.timers.values():
        waiting = NOT_UNNEEDED_LONG_ENOUGH if timer.finding.ready else NOT_UNREADY_LONG_ENOUGH
        counts[_number(timer.deferred) if timer.deferred else waiting] += 1
    return counts


def _number(reason: Reason) -> int:
    """The innermost reason that has a number is the most specific."""
    numbers = [NUMBERS[type(each)] for each in reason.unfolded() if type(each) in NUMBERS]
    return numbers[-1] if numbers else ANY_OTHER
