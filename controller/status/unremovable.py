"""Our reasons for keeping a node, under the numbers that Cluster Autoscaler's metric uses."""

from collections import Counter
from collections.abc import Mapping

from controller.model.reason import Reason
from controller.model.reasons import disruption, limits, pod_blockers
from controller.state.idleness import Idleness

NOT_UNNEEDED_LONG_ENOUGH = 4
NOT_UNREADY_LONG_ENOUGH = 5
ANY_OTHER = 12

NUMBERS: Mapping[type[Reason], int] = {
    disruption.OptedOut: 1,
    disruption.TurnedOff: 2,
    disruption.InNoGroup: 3,
    limits.AtMinimum: 6,
    limits.WouldUndercutMinimum: 6,
    limits.TotalAtMinimum: 9,
    disruption.OnItsWayOut: 10,
    disruption.WellUsed: 11,
    disruption.RecentlyFailed: 13,
    disruption.NoPlaceForPod: 14,
    disruption.MayBeCrowdedOut: 14,
    disruption.MayBeStranded: 14,
    disruption.DrainWouldStall: 15,
    pod_blockers.PodBlocks: 15,
    pod_blockers.RunsToCompletion: 18,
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
