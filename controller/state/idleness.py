"""The part of the ledger that scale-down keeps: idle timers, and why each other node stays.

A timer counts only the time in which we watched the cluster. After a short gap it is moved
forward by that gap, and after a long one it starts afresh.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from pydantic import AwareDatetime

from controller.model.event import Decision, Entry, Fact, Gone
from controller.model.events.lifecycle import (
    ClockJumped,
    ControllerStarted,
    ControllerStopped,
    ViewLost,
    ViewSynced,
)
from controller.model.events.promises import PromiseBroken
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_down import (
    NodeKept,
    NodeUnneeded,
    RemovalDeferred,
    TakeBackDeferred,
)
from controller.model.events.traces import SoftTaintsDecided
from controller.model.facts.nodes import Node
from controller.model.reason import Reason
from controller.model.reasons.disruption_methods import NeverBecameNode
from controller.state.view import View

HEARTBEAT = timedelta(seconds=30)
"""While a timer runs, the log is never silent for longer."""
LONGEST_SILENCE = 3 * HEARTBEAT
"""Beyond this the process was frozen."""
LONGEST_GAP = timedelta(minutes=5)
"""A node may have been busy and idle again in more time than this."""


@dataclass(slots=True)
class IdleTimer:
    since: AwareDatetime
    finding: NodeUnneeded
    deferred: Reason | None = None
    rehearsed: bool = False
    """A dry run has decided to remove the node."""

    @property
    def due(self) -> datetime:
        return self.since + (self.finding.removable_at - self.finding.since)


@dataclass(frozen=True, slots=True)
class Kept:
    reason: Reason
    since: AwareDatetime


@dataclass(frozen=True, slots=True)
class SoftTainting:
    intent: SoftTaintsDecided
    decided: AwareDatetime


@dataclass(slots=True)
class Idleness:
    timers: dict[str, IdleTimer] = field(default_factory=dict)
    """By node, in the order in which they started."""
    kept: dict[str, Kept] = field(default_factory=dict)
    """By node."""
    remains: dict[str, Reason] = field(default_factory=dict)
    """By group: why a failed scale-up was last not taken back."""
    rehearsed_remains: dict[str, int] = field(default_factory=dict)
    """By group: the last promise that a dry run has decided to take back."""
    soft_tainting: SoftTainting | None = None
    blind_since: AwareDatetime | None = None

    def is_timing(self, time: datetime) -> bool:
        return any(timer.due > time for timer in self.timers.values())

    def fold(self, entry: Entry, previous: datetime | None, view: View) -> None:
        """`previous` is the time of the event before. The view has not taken this one yet."""
        if entry.time != previous or not isinstance(entry.event, Fact):
            self._account_for_gaps(entry, previous or entry.time)
        match event := entry.event:
            case Node() if (known := view.nodes.get(event.key)) and known.uid != event.uid:
                self._forget(event.key)
            case Gone("Node", name):
                self._forget(name)
            case Gone("Group", key):
                self.remains.pop(key, None)
                self.rehearsed_remains.pop(key, None)
            case Decision():
                self._decided(event, entry.time)

    def _account_for_gaps(self, entry: Entry, previous: datetime) -> None:
        is_gap = isinstance(entry.event, ClockJumped) or entry.time - previous > LONGEST_SILENCE
        if isinstance(entry.event, ControllerStarted):
            # After a crash, the last event is the last proof that we were watching.
            self.blind_since = self.blind_since or previous
        elif is_gap and not self.blind_since:
            running = [timer for timer in self.timers.values() if timer.due > previous]
            _discount(running, previous, entry.time)
        if isinstance(entry.event, ViewLost | ControllerStopped):
            self.blind_since = self.blind_since or entry.time
        elif isinstance(entry.event, ViewSynced) and self.blind_since:
            _discount(list(self.timers.values()), self.blind_since, entry.time)
            self.blind_since = None

    def _decided(self, event: Decision, time: datetime) -> None:
        match event:
            case NodeKept():
                self.timers.pop(event.node, None)
                self.kept[event.node] = Kept(event.reason, time)
            case NodeUnneeded():
                self.kept.pop(event.node, None)
                self.timers[event.node] = IdleTimer(event.since, event)
            case RemovalDeferred() if event.node in self.timers:
                self.timers[event.node].deferred = event.reason
            case TakeBackDeferred():
                self.remains[event.group] = event.reason
            case PromiseBroken():
                self.remains.pop(event.group, None)
            case SoftTaintsDecided():
                self.soft_tainting = SoftTainting(event, time)
            case RemovalDecided() if event.dry_run:
                self._decided_in_dry_run(event)
            case RemovalDecided():
                self.remains.pop(event.group, None)
                for victim in event.victims:
                    self._forget(victim.node)

    def _decided_in_dry_run(self, intent: RemovalDecided) -> None:
        """Nothing goes in a dry run, so it must remember not to decide the same again."""
        for victim in intent.victims:
            if timer := self.timers.get(victim.node):
                timer.rehearsed = True
        for motive in (intent.vacancy_motive, *(victim.motive for victim in intent.victims)):
            if isinstance(motive, NeverBecameNode):
                last = self.rehearsed_remains.get(intent.group, 0)
                self.rehearsed_remains[intent.group] = max(last, motive.promise)

    def _forget(self, node: str) -> None:
        self.timers.pop(node, None)
        self.kept.pop(node, None)


def _discount(timers: list[IdleTimer], start: datetime, end: datetime) -> None:
    gap = end - start
    for timer in timers:
        timer.since = end if gap > LONGEST_GAP else timer.since + gap
