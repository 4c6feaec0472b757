"""What other flags, or another build, would have decided.

Each moment is judged against the state as recorded: what would have followed from a different
decision is not known, except for the idle timers that it starts or stops. Deadlines and backoff
follow the other flags. Passes that decided nothing were not logged, so the planner is also asked
between the recorded ones.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta
from functools import partial

from controller.audit.what_if.deadlines import OtherDeadlines
from controller.audit.passes import FoldStep, plan_again
from controller.audit.states import fold
from controller.audit.what_if.timers import OtherTimers
from controller.model.event import Decision, Entry, Event
from controller.model.events.lifecycle import PassPlanned, Scope
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_down import NodeJudged, NodeKept, NodeUnneeded
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.events.traces import SoftTaintsDecided
from controller.model.reason import Reason
from controller.model.settings import Settings
from controller.runtime.bisection import culprits
from controller.runtime.records import numbered
from controller.state.state import State

INTENTS = (ScaleUpDecided, RemovalDecided)
MOST_PROBES = 1000
"""Of each sort: after changes, and at deadlines."""
MOST_PASSES = 4
"""A pass that only updates the ledger is followed by another, as in the controller."""

Essence = tuple[object, ...]


@dataclass(frozen=True, slots=True)
class Difference:
    time: datetime
    recorded: Entry | None
    """Later than `time` if the same decision would have been made sooner."""
    replayed: Event | None
    build: str
    """The one that wrote this part of the log."""

    @property
    def is_sooner(self) -> bool:
        return self.recorded is not None and self.recorded.time > self.time

    @property
    def changes_capacity(self) -> bool:
        recorded = self.recorded.event if self.recorded else None
        return isinstance(recorded, INTENTS) or isinstance(self.replayed, INTENTS)


def essence(event: Event) -> Essence:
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
    """Is shown each step before the state takes it."""

    def __init__(self, state: State, duration: timedelta) -> None:
        self.probes = 0
        self._state = state
        self._timers = OtherTimers(state)
        self.deadlines = OtherDeadlines(state)
        self._spacing = duration / MOST_PROBES
        self._deadlines_left = MOST_PROBES
        self._found: dict[int, Difference] = {}
        self._count = self._cursor = 0
        self._unmade: dict[Essence, int] = {}
        """The differences that are decisions which the recording may yet make."""
        self._told: set[object] = set()
        self._last_probe: datetime | None = None
        self._changed: datetime | None = None
        self._deadline: datetime | None = None

    @property
    def differences(self) -> list[Difference]:
        return sorted(self._found.values(), key=lambda d: (not d.changes_capacity, d.time))

    def judge(self, step: FoldStep, settings: Settings) -> None:
        self._changed = self._changed or step.first.time
        self._timers.observe(step.first.event)
        if (marker := step.marker) is None:
            return
        recorded = {
            essence(entry.event): entry for entry in step.decisions if _matters(entry.event)
        }
        state = self._other_state(marker.now, settings)
        replayed = self._decide(state, settings, marker, settled=set(recorded))
        self._timers.follow((entry.event for entry in step.decisions), replayed.values())
        extra = [event for key, event in replayed.items() if key not in recorded]
        for key, entry in recorded.items():
            if not self._was_foreseen(key, entry) and key not in replayed:
                finding = self._timers.finding_for(entry.event)
                if finding and isinstance(entry.event, NodeUnneeded):
                    continue
                instead = _counterpart(entry.event, extra) or finding
                if instead:
                    self._retract_if_recent(essence(instead), entry.time)
                self._add(entry.time, entry, instead)
                extra = [event for event in extra if event is not instead]
        self._add_unmade(marker.now, extra)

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
            extra = self._decide(self._other_state(now, settings), settings, marker, settled=set())
            if extra and settings != ledger.settings:
                # The controller was about to decide these, with or without the other flags.
                deadline = self._deadline
                usual = self._decide(self._state, ledger.settings, marker, settled=set())
                extra = {key: event for key, event in extra.items() if key not in usual}
                self._deadline = deadline
            self._unmade = {
                key: index
                for key, index in self._unmade.items()
                if key in extra or key[0] != "ScaleUpDecided" or self._is_recent(index, now)
            }
            self._timers.follow((), extra.values())
            self._add_unmade(now, [*extra.values()])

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
        self, given: State, settings: Settings, marker: PassPlanned, settled: set[Essence]
    ) -> dict[Essence, Decision]:
        """Stops early if the first pass decides just what is `settled`."""
        state, decided = given, dict[Essence, Decision]()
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
            decided |= {essence(event): event for event in result.decisions if _matters(event)}
            acts = any(isinstance(event, INTENTS) for event in result.decisions)
            if acts or not result.decisions or decided.keys() == settled:
                break
            state = _after(state, [marker, *result.decisions], marker.now, copy=state is given)
        return decided

    def _was_foreseen(self, key: Essence, entry: Entry) -> bool:
        if key not in self._unmade:
            return False
        if not self._retract_if_recent(key, entry.time):
            index = self._unmade.pop(key)
            self._found[index] = replace(self._found[index], recorded=entry)
        elif isinstance(entry.event, NodeJudged):
            self._timers.forget(entry.event.node)
        return True

    def _retract_if_recent(self, key: Essence, now: datetime) -> bool:
        if key not in self._unmade or not self._is_recent(self._unmade[key], now):
            return False
        self._told.discard(_identity(None, self._found.pop(self._unmade.pop(key)).replayed))
        return True

    def _is_recent(self, index: int, now: datetime) -> bool:
        """The controller judges nodes only once a scan interval, so that much sooner is no news."""
        return now - self._found[index].time <= 2 * self._state.ledger.settings.scan_interval

    def _add_unmade(self, time: datetime, events: Sequence[Event]) -> None:
        for event in events:
            if essence(event) not in self._unmade and self._add(time, None, event):
                self._unmade[essence(event)] = self._count

    def _add(self, time: datetime, recorded: Entry | None, replayed: Event | None) -> bool:
        both = (recorded.event if recorded else None, replayed)
        if _identity(recorded, replayed) in self._told or not any(map(self._is_news, both)):
            return False
        self._told |= {_identity(recorded, replayed), _identity(None, replayed)}
        self._count += 1
        self._found[self._count] = Difference(time, recorded, replayed, self._state.ledger.build)
        return True

    def _is_news(self, event: Event | None) -> bool:
        """Not a verdict on a node that merely has another reason or deadline than the last."""
        idleness = self._state.ledger.idleness
        if isinstance(event, NodeKept):
            return event.node not in idleness.kept
        if isinstance(event, NodeUnneeded):
            return event.node not in idleness.timers
        return event is not None


def _matters(event: Event) -> bool:
    """Soft taints only follow the verdicts on nodes."""
    return not isinstance(event, SoftTaintsDecided)


def _identity(recorded: Entry | None, replayed: Event | None) -> object:
    if recorded:
        return recorded.seq
    return replayed and (essence(replayed), replayed.subjects())


def _counterpart(recorded: Event, others: Sequence[Event]) -> Event | None:
    """What would have been decided about the same pods or node."""
    about = {subject for subject in recorded.subjects() if not subject.startswith("group/")}
    about = about or set(recorded.subjects())
    related = [event for event in others if about.intersection(event.subjects())]
    if not isinstance(recorded, INTENTS):
        related = [event for event in related if not isinstance(event, INTENTS)]
    # Of several verdicts on one subject, the last is the one that would have stood.
    return max(reversed(related), key=lambda event: type(event) is type(recorded), default=None)


def _after(state: State, events: Sequence[Event], now: datetime, *, copy: bool) -> State:
    if copy:
        # These events change the ledger alone, so the view can be shared.
        view, state = state.view, State(deepcopy(state.ledger))
        state.view = view
    for entry in numbered(events, state.ledger.position, now):
        fold(state, entry)
    return state
