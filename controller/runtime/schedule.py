"""When the planner runs, and over how much."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from controller.model.event import Entry, Event, Gone
from controller.model.events.lifecycle import EventsDropped, Scope, StillWatching
from controller.model.facts.pods import Pod, PodController, Shape
from controller.state.state import State


class Schedule:
    """Growth is planned on every change that can bear on it, the rest once a scan interval.

    When nothing has changed and no deadline has come, nothing is planned at all.
    """

    def __init__(self, state: State, scan_interval: timedelta) -> None:
        self._state = state
        self._scan_interval = scan_interval
        self._due: dict[Scope, datetime] = {}
        self._last_scan: datetime | None = None

    def notice(self, entries: Sequence[Entry]) -> None:
        events = [
            e.event for e in entries if not isinstance(e.event, StillWatching | EventsDropped)
        ]
        if not events:
            return
        now = entries[-1].time
        self._bring_forward(
            Scope.ALL, self._last_scan + self._scan_interval if self._last_scan else now
        )
        if self._state.view.unbound_pods or not all(map(_is_pod_churn, events)):
            self._bring_forward(Scope.GROWTH, now)

    def due(self, now: datetime) -> Scope | None:
        if not self._state.ledger.synced:
            return None
        passed = (scope for scope in (Scope.ALL, Scope.GROWTH) if self._has_come(scope, now))
        return next(passed, None)

    def planned(self, scope: Scope, now: datetime, next_deadline: datetime | None) -> None:
        """Call after a pass that decided nothing. One that decided something is not the last."""
        self._due.pop(Scope.GROWTH, None)
        if scope is Scope.ALL:
            self._due.pop(scope, None)
            self._last_scan = now
        if next_deadline:
            self._due[scope] = next_deadline

    def seconds_to_wait(self, now: datetime) -> float:
        due = self._due.values() if self._state.ledger.synced else ()
        return min([self._scan_interval, *(time - now for time in due)]).total_seconds()

    def _has_come(self, scope: Scope, now: datetime) -> bool:
        return scope in self._due and self._due[scope] <= now

    def _bring_forward(self, scope: Scope, time: datetime) -> None:
        self._due[scope] = min(time, self._due.get(scope, time))


def _is_pod_churn(event: Event) -> bool:
    if isinstance(event, Gone):
        return event.kind in ("Pod", "Shape", "PodController")
    return isinstance(event, Pod | Shape | PodController)
