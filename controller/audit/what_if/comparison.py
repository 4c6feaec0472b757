"""What other flags, or another build, would have decided.

Every decision is made again from the state as recorded, so what would have followed from a
different decision is not known. `replay --simulate` answers that. Only idle timers, deadlines and
backoff follow the other flags. A pass that decided nothing was not logged, so the planner is also
asked between the recorded passes: those calls are *probes*.
"""

from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta
from functools import partial

from controller.audit.passes import FoldStep, plan_again
from controller.audit.states import fold, with_ledger
from controller.audit.what_if.deadlines import WhatIfDeadlines
from controller.audit.what_if.timers import WhatIfTimers
from controller.model.event import Decision, Entry, Event
from controller.model.events.lifecycle import PassPlanned, Scope
from controller.model.events.removal import RemovalDecided
from controller.model.events.replacement import ReplacementDecided
from controller.model.events.scale_down import NodeJudged, NodeKept, NodeUnneeded
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.events.traces import SoftTaintsDecided
from controller.model.reason import Reason
from controller.model.settings import Settings
from controller.runtime.bisection import culprits
from controller.runtime.records import numbered
from controller.state.state import State

INTENTS = (ScaleUpDecided, RemovalDecided, ReplacementDecided)
MOST_PROBES = 1000
"""In one replay, this many after changes to the cluster and as many again at deadlines."""
MOST_PASSES = 4
"""A pass that only updates the ledger is followed by another, as in the controller."""

DecisionKey = tuple[object, ...]


@dataclass(frozen=True, slots=True)
class Difference:
    time: datetime
    recorded: Entry | None
    """Later than `time` if the same decision would have been made sooner."""
    replayed: Event | None
    build: str
    """The build that wrote this part of the log."""

    @property
    def is_sooner(self) -> bool:
        return self.recorded is not None and self.recorded.time > self.time

    @property
    def changes_capacity(self) -> bool:
        recorded = self.recorded.event if self.recorded else None
        return isinstance(recorded, INTENTS) or isinstance(self.replayed, INTENTS)


def decision_key(event: Event) -> DecisionKey:
    """What makes two decisions the same one, whatever their deadlines, ids and figures."""
    if isinstance(event, ScaleUpDecided):
        return "ScaleUpDecided", event.group, len(event.nodes)
    if isinstance(event, RemovalDecided):
        return "RemovalDecided", event.subjects()[:2], len(event.victims), event.vacancies
    if isinstance(event, NodeJudged):
        return type(event).__name__, event.node
    values = (getattr(event, field.name) for field in fields(event))  # type: ignore[arg-type]
    gists = (value.gist() for value in values if isinstance(value, Reason))
    return type(event).__name__, event.subjects(), *gists


class Comparison:
    """Collects the differences. It must see each step before that is folded into `state`."""

    def __init__(self, state: State, duration: timedelta) -> None:
        self.probes = 0
        self._state = state
        self._timers = WhatIfTimers(state)
        self.deadlines = WhatIfDeadlines(state)
        self._spacing = duration / MOST_PROBES
        self._deadlines_left = MOST_PROBES
        self._found: dict[int, Difference] = {}
        self._count = self._cursor = 0
        self._unmatched: dict[DecisionKey, int] = {}
        """Keys into `_found` of the decisions that only the replay has made, so far."""
        self._reported: set[object] = set()
        self._last_probe: datetime | None = None
        self._changed: datetime | None = None
        self._deadline: datetime | None = None

    @property
    def differences(self) -> list[Difference]:
        return sorted(self._found.values(), key=lambda d: (not d.changes_capacity, d.time))

    def compare(self, step: FoldStep, settings: Settings) -> None:
        self._changed = self._changed or step.first.time
        self._timers.observe(step.first.event)
        if (marker := step.marker) is None:
            return
        recorded = {
            decision_key(entry.event): entry for entry in step.decisions if _matters(entry.event)
        }
        state = self._other_state(marker.now, settings)
        replayed = self._decide(state, settings, marker, expected=recorded)
        self._timers.follow((entry.event for entry in step.decisions), replayed.values())
        extra = [event for key, event in replayed.items() if key not in recorded]
        for key, entry in recorded.items():
            if not self._was_made_sooner(key, entry) and key not in replayed:
                finding = self._timers.finding_for(entry.event)
                if finding and isinstance(entry.event, NodeUnneeded):
                    continue
                instead = _counterpart(entry.event, extra) or finding
                if instead:
                    self._retract_if_recent(decision_key(instead), entry.time)
                self._add(entry.time, entry, instead)
                extra = [event for event in extra if event is not instead]
        self._add_unmatched(marker.now, extra)

    def probe_until(self, end: datetime, settings: Settings) -> None:
        """Asks the planner at the moments before `end` at which it might answer differently."""
        ledger = self._state.ledger
        while ledger.synced and ledger.time and (due := self._next_probe(settings)) and due < end:
            now = max(due, ledger.time)
            if now >= end:
                return
            self.probes += 1
            self._deadlines_left -= due == self._deadline
            self._last_probe, self._changed, self._deadline = now, None, None
            marker = PassPlanned(ledger.position, now, Scope.ALL, 0, self._cursor)
            extra = self._decide(self._other_state(now, settings), settings, marker)
            if extra and settings != ledger.settings:
                # The controller was about to decide these, with or without the other flags.
                deadline = self._deadline
                usual = self._decide(self._state, ledger.settings, marker)
                extra = {key: event for key, event in extra.items() if key not in usual}
                self._deadline = deadline
            self._unmatched = {
                key: index
                for key, index in self._unmatched.items()
                if key in extra or key[0] != "ScaleUpDecided" or self._is_recent(index, now)
            }
            self._timers.follow((), extra.values())
            self._add_unmatched(now, [*extra.values()])

    def _other_state(self, now: datetime, settings: Settings) -> State:
        return self.deadlines.applied_to(self._timers.state_at(now), settings)

    def _next_probe(self, settings: Settings) -> datetime | None:
        floor = self._last_probe + self._spacing if self._last_probe else None
        times = []
        if self._changed:
            due = self._changed + settings.scan_interval
            times.append(max(due, floor or due))
        if deadline := self._deadline:
            times.append(deadline if self._deadlines_left > 0 else max(deadline, floor or deadline))
        return min(times, default=None)

    def _decide(
        self,
        given: State,
        settings: Settings,
        marker: PassPlanned,
        expected: Collection[DecisionKey] = (),
    ) -> dict[DecisionKey, Decision]:
        """Plans until an intent, or nothing, is decided, or just what is `expected`."""
        state, decided = given, dict[DecisionKey, Decision]()
        attempt = partial(plan_again, settings=settings, marker=marker)
        for _ in range(MOST_PASSES):
            try:
                result = attempt(state)
            except Exception as error:
                # The controller would have set an object aside, and planned around it.
                aside = culprits(error, state, marker.now, attempt)
                state = _after(state, aside, marker.now, copy=state is given)
                continue
            if state is given and (deadline := result.next_deadline):
                self._deadline = min(deadline, self._deadline or deadline)
            if state is given and marker.scope is Scope.ALL:
                self._cursor = result.next_cursor or 0
            decided |= {decision_key(event): event for event in result.decisions if _matters(event)}
            acts = any(isinstance(event, INTENTS) for event in result.decisions)
            if acts or not result.decisions or decided.keys() == set(expected):
                break
            state = _after(state, [marker, *result.decisions], marker.now, copy=state is given)
        return decided

    def _was_made_sooner(self, key: DecisionKey, entry: Entry) -> bool:
        """Whether the replay made this recorded decision earlier. If so, pairs the two up."""
        if key not in self._unmatched:
            return False
        if not self._retract_if_recent(key, entry.time):
            index = self._unmatched.pop(key)
            self._found[index] = replace(self._found[index], recorded=entry)
        elif isinstance(entry.event, NodeJudged):
            self._timers.forget(entry.event.node)
        return True

    def _retract_if_recent(self, key: DecisionKey, now: datetime) -> bool:
        if key not in self._unmatched or not self._is_recent(self._unmatched[key], now):
            return False
        self._reported.discard(_identity(None, self._found.pop(self._unmatched.pop(key)).replayed))
        return True

    def _is_recent(self, index: int, now: datetime) -> bool:
        """The controller judges nodes only once a scan interval, so it may lag by two of them."""
        return now - self._found[index].time <= 2 * self._state.ledger.settings.scan_interval

    def _add_unmatched(self, time: datetime, events: Sequence[Event]) -> None:
        for event in events:
            if decision_key(event) not in self._unmatched and self._add(time, None, event):
                self._unmatched[decision_key(event)] = self._count

    def _add(self, time: datetime, recorded: Entry | None, replayed: Event | None) -> bool:
        both = (recorded.event if recorded else None, replayed)
        if _identity(recorded, replayed) in self._reported or not any(map(self._is_change, both)):
            return False
        self._reported |= {_identity(recorded, replayed), _identity(None, replayed)}
        self._count += 1
        self._found[self._count] = Difference(time, recorded, replayed, self._state.ledger.build)
        return True

    def _is_change(self, event: Event | None) -> bool:
        """False if a node is kept, or unneeded, as before, with only another reason or deadline."""
        idleness = self._state.ledger.idleness
        if isinstance(event, NodeKept):
            return event.node not in idleness.kept
        if isinstance(event, NodeUnneeded):
            return event.node not in idleness.timers
        return event is not None


def _matters(event: Event) -> bool:
    """Soft taints only follow the findings on nodes."""
    return not isinstance(event, SoftTaintsDecided)


def _identity(recorded: Entry | None, replayed: Event | None) -> object:
    if recorded:
        return recorded.seq
    return replayed and (decision_key(replayed), replayed.subjects())


def _counterpart(recorded: Event, others: Sequence[Event]) -> Event | None:
    """What would have been decided about the same pods or node."""
    about = {subject for subject in recorded.subjects() if not subject.startswith("group/")}
    about = about or set(recorded.subjects())
    related = [event for event in others if about.intersection(event.subjects())]
    if not isinstance(recorded, INTENTS):
        related = [event for event in related if not isinstance(event, INTENTS)]
    # Of several decisions on one subject, the last is the one that would have stood.
    return max(reversed(related), key=lambda event: type(event) is type(recorded), default=None)


def _after(state: State, events: Sequence[Event], now: datetime, *, copy: bool) -> State:
    if copy:
        # These events change the ledger alone, so the view can be shared.
        state = with_ledger(state, deepcopy(state.ledger))
    for entry in numbered(events, state.ledger.position, now):
        fold(state, entry)
    return state
