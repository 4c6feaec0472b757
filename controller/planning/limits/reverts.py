"""What to do when another writer keeps undoing our changes of replicas.

Nothing shows that such a writer has been told to stop: it often keeps its claim on the field. So
we have to try. After a short wait we risk one node, and go on in full if that change stands.

Pods wait for an increase, so its wait stays short while the writer is faster than a boot. Where
each try costs a working node, as with a slower writer or a decrement, the wait doubles and the
trial outlasts that writer's period.
"""

from datetime import datetime, timedelta

from controller.model.reasons.limits import ReplicasContested, ReplicasUndone
from controller.planning.snapshot.clock import PassClock
from controller.state.growth import REVERT_WINDOW, TOLERATED_REVERTS, Reverts

WAIT = timedelta(seconds=45)


def warning(reverts: Reverts | None, clock: PassClock) -> ReplicasUndone | None:
    """Lasts through the waits and the trials, so that an alert can rest on it."""
    if reverts is None or reverts.count < TOLERATED_REVERTS:
        return None
    is_over = clock.has_passed(reverts.last + reverts.pause + REVERT_WINDOW)
    return None if is_over else ReplicasUndone(reverts.manager, reverts.count)


def blocker(reverts: Reverts | None, clock: PassClock) -> ReplicasContested | None:
    if reverts and warning(reverts, clock) and not clock.has_passed(_end_of_wait(reverts)):
        return ReplicasContested(reverts.manager, reverts.count, _end_of_wait(reverts))
    return None


def short_blocker(reverts: Reverts | None, clock: PassClock) -> ReplicasContested | None:
    """For a change that costs no working node if it is undone."""
    return blocker(reverts and reverts.without_pause(), clock)


def trial(reverts: Reverts | None, clock: PassClock) -> ReplicasUndone | None:
    """Set while the next change may be of one node only."""
    return warning(reverts, clock) if reverts and not reverts.retried else None


def _end_of_wait(reverts: Reverts) -> datetime:
    if reverts.pause:
        return reverts.last + reverts.pause + (REVERT_WINDOW if reverts.retried else timedelta(0))
    return (reverts.retried or reverts.last) + WAIT
