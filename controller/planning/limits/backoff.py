"""Whether a group is left alone after a failed scale-up. The fold works out for how long."""

from controller.model.reasons.limits import BackingOff
from controller.planning.snapshot.node_group import NodeGroup


def backing_off(group: NodeGroup) -> BackingOff | None:
    backoff = group.record.backoff
    if backoff and not group.clock.has_passed(backoff.until):
        return BackingOff(backoff.until, backoff.cause)
    return None


def still_retrying(group: NodeGroup) -> BackingOff | None:
    """A second Machine for the same pods would come at the same moment as the first."""
    for promise in reversed(group.record.promises):
        if promise.broken and (until := group.may_come_until(promise)):
            return BackingOff(until, promise.broken)
    return None
