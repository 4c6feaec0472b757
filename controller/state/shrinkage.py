"""The part of the ledger that remembers what came of removals and cleanups.

It takes each event before the open changes do, and each fact before the view does.
"""

from dataclasses import dataclass, field
from datetime import datetime

from pydantic import AwareDatetime

from controller.model.event import Entry, Gone, Sequel
from controller.model.events.demand import StatusDecided
from controller.model.events.lifecycle import ControllerStarted, ViewSynced
from controller.model.events.removal import (
    MachineRemoved,
    RemovalAbandoned,
    RemovalStepTaken,
    VictimSpared,
)
from controller.model.events.replacement import ReplacementUndone
from controller.model.events.traces import ChoreFinished, NodeLeftoversFound, SoftTaintsDecided
from controller.model.facts.groups import Group
from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.state.changes import Change, Changes, Cleanup
from controller.state.growth import Growth
from controller.state.view import View


@dataclass(slots=True)
class ShrinkRecord:
    """How one group's removals have ended. It goes when the group does."""

    succeeded: AwareDatetime | None = None
    failed: AwareDatetime | None = None
    failure: Reason | None = None
    failed_again: bool = False
    """The removal before the one that failed had failed too."""

    @property
    def is_failing(self) -> bool:
        return bool(self.failed and not (self.succeeded and self.succeeded > self.failed))


@dataclass(frozen=True, slots=True)
class Spared:
    time: AwareDatetime
    reason: Reason


@dataclass(slots=True)
class Shrinkage:
    groups: dict[str, ShrinkRecord] = field(default_factory=dict)
    spared: dict[str, Spared] = field(default_factory=dict)
    """By Machine: the last time that it was chosen and then not removed."""
    stranded: dict[str, AwareDatetime] = field(default_factory=dict)
    """By shape: when such a pod last found no node during a removal that had planned one for it."""
    traces_cleared: AwareDatetime | None = None
    """When we last removed traces. The view may still show them for a while."""
    inherited: list[str] | None = None
    """The nodes with Cluster Autoscaler's taints at our start. None until the view is current."""

    def of(self, group: str) -> ShrinkRecord:
        """For reading. Only the fold adds records."""
        return self.groups.get(group) or ShrinkRecord()

    def observe(self, entry: Entry, view: View, changes: Changes) -> None:
        match entry.event:
            case Pod() as pod if changes.removals and pod.unschedulable is not None:
                if any(pod.shape in each.mixed_shapes for each in changes.removals.values()):
                    self.stranded[pod.shape] = entry.time
            case Group() as group if view.is_new(group):
                self.groups.pop(group.key, None)
            case Gone("Group", key):
                self.groups.pop(key, None)
            case Gone("Shape", key):
                self.stranded.pop(key, None)
            case Gone("Machine", key):
                self.spared.pop(key, None)

    def conclude(self, entry: Entry, view: View, changes: Changes, growth: Growth) -> None:
        match event := entry.event:
            case ControllerStarted():
                self.inherited = self.traces_cleared = None
            case ViewSynced() if self.inherited is None:
                self.inherited = [key for key, node in view.nodes.items() if node.foreign_taints]
            case ChoreFinished() if event.decision in changes.cleanups:
                self._cleanup_finished(changes.cleanups[event.decision], event, entry.time)
            case ReplacementUndone() if change := changes.open.get(event.decision):
                # Or the same replacement would be tried again at once.
                for victim in () if _awaits_backoff(change, growth, entry.time) else change.waiting:
                    if victim.machine in view.machines:
                        self.spared[victim.machine] = Spared(entry.time, event.reason)
            case Sequel() if event.decision in changes.removals:
                self._removal_updated(event, view, entry.time)

    def _cleanup_finished(self, cleanup: Cleanup, event: ChoreFinished, time: datetime) -> None:
        intent = cleanup.intent
        if not isinstance(intent, SoftTaintsDecided | StatusDecided):
            self.traces_cleared = time
        if isinstance(intent, NodeLeftoversFound) and self.inherited and not event.failure:
            cleared = set(intent.inherited)
            self.inherited = [node for node in self.inherited if node not in cleared]

    def _removal_updated(self, event: Sequel, view: View, time: datetime) -> None:
        match event:
            case VictimSpared() if event.machine in view.machines:
                self.spared[event.machine] = Spared(time, event.reason)
            case RemovalStepTaken(next_step=None):
                self._record(event.group, view).succeeded = self.traces_cleared = time
            case RemovalAbandoned():
                record = self._record(event.group, view)
                record.failed_again = record.is_failing
                record.failed, record.failure, self.traces_cleared = time, event.reason, time
            case MachineRemoved():
                # Its Node may outlast it for a moment, fence and all.
                self.traces_cleared = time

    def _record(self, group: str, view: View) -> ShrinkRecord:
        if group not in view.groups:
            return ShrinkRecord()
        return self.groups.setdefault(group, ShrinkRecord())


def _awaits_backoff(change: Change, growth: Growth, time: datetime) -> bool:
    """No node came, and a backoff prevents a retry. Meanwhile the old nodes may go another way."""
    backoffs = (growth.of(launch.intent.group).backoff for launch in change.launches)
    has_nodes = any(launch.nodes for launch in change.launches)
    return not has_nodes and any(each and time < each.until for each in backoffs)
