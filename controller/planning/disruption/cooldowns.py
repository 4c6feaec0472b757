"""The pauses in scale-down that follow a scale-up, a removal and a failed removal."""

from collections.abc import Iterator

from controller.model.reasons.disruption import CoolingDown
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup


class Cooldowns:
    def __init__(self, snapshot: ClusterSnapshot, *, after_add: bool = True) -> None:
        self._snapshot = snapshot
        self._running = [
            pause
            for group in snapshot.node_groups
            for pause in _cooldowns(snapshot, group)
            if (after_add or pause.after != "add") and not snapshot.clock.has_passed(pause.until)
        ]

    @property
    def hold_every_group(self) -> bool:
        return any(map(self._binds_all, self._running))

    def of(self, group: str, *, in_wave: bool = False) -> CoolingDown | None:
        """The group's longest. Another group's scale-up does not stop a wave of empty nodes."""
        pauses = (
            each
            for each in self._running
            if each.group == group
            or (self._binds_all(each) and not (in_wave and each.after == "add"))
        )
        return max(pauses, key=lambda pause: pause.until, default=None)

    def _binds_all(self, pause: CoolingDown) -> bool:
        """A group whose retries keep failing must not freeze the others."""
        record = self._snapshot.ledger.shrinkage.of(pause.group)
        is_retry = pause.after == "failure" and record.failed_again
        return not (self._snapshot.settings.scale_down_delay_type_local or is_retry)


def _cooldowns(snapshot: ClusterSnapshot, group: NodeGroup) -> Iterator[CoolingDown]:
    settings, record = snapshot.settings, snapshot.ledger.shrinkage.of(group.key)
    if grown := group.record.grown:
        yield CoolingDown("add", group.key, grown + settings.scale_down_delay_after_add)
    if record.failed:
        until = record.failed + settings.scale_down_delay_after_failure
        yield CoolingDown("failure", group.key, until)
    if delay := settings.scale_down_delay_after_delete:
        # A removal starts the pause when it is decided, and again when Cluster API takes over.
        begun = [removal.since for removal in group.removals if removal.step]
        if last := max(filter(None, [record.succeeded, *begun]), default=None):
            yield CoolingDown("delete", group.key, last + delay)
