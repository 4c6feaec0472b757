"""When the planner runs, and over how much."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from controller.model.event import Entry, Event, Gone
from controller.model.events.lifecycle import EventsDropped, Scope, StillWatching
from controller.model.events.removal import RemovalStepTaken, Step
from controller.model.facts.devices import ResourceClaim
from controller.model.facts.pods import Pod, PodController, Shape
from controller.model.facts.watches import WatchPosition
from controller.planning.demand.pending_pods import pending_pods
from controller.planning.plan import Plan
from controller.state.idleness import HEARTBEAT
from controller.state.state import State

CHURN_INTERVAL = timedelta(seconds=1)
"""Limits growth passes in a large cluster, where pods always come, go and are pending."""
NEXT_BATCH_INTERVAL = timedelta(seconds=3)
"""Nodes that only wait for an earlier removal need not wait for the scan interval too."""
SCANS_PER_SEARCH = 3
SCANS_PER_ESTIMATE = 30
"""With consolidation off. Both are for each thousand nodes."""


class Schedule:
    """Growth is planned on every change that can bear on it, the rest once a scan interval.

    When nothing has changed and no deadline has come, nothing is planned at all.
    """

    def __init__(self, state: State, scan_interval: timedelta) -> None:
        self._state = state
        self._scan_interval = scan_interval
        self._due: dict[Scope, datetime] = {}
        self._last_scan: datetime | None = None
        self._last_pass: datetime | None = None
        self.cursor = 0
        """Not zero while a scan that takes several passes is under way."""
        self.scanned: datetime | None = None
        """When the last finished scan began."""
        self._began: datetime | None = None
        self.search = SearchSchedule(state, scan_interval)
        self._after_scan: datetime | None = None
        """When the next scan is due, going by the deadlines and changes met during this one."""

    def notice(self, entries: Sequence[Entry]) -> None:
        events = [
            e.event
            for e in entries
            if not isinstance(e.event, StillWatching | EventsDropped | WatchPosition)
        ]
        if not events:
            return
        now = entries[-1].time
        self.search.call_for(now)
        if self.cursor:
            self._scan_again(now + self._scan_interval)
        next_scan = self._last_scan + self._scan_interval if self._last_scan else now
        self._bring_forward(Scope.ALL, next_scan)
        timers = self._state.ledger.idleness.timers.values()
        if any(map(_ends_a_removal, events)) and any(timer.deferred for timer in timers):
            self._bring_forward(Scope.ALL, (self._last_scan or now) + NEXT_BATCH_INTERVAL)
        view = self._state.view
        waiting = pending_pods(view, self._state.ledger.settings)
        new_demand = any(view.unbound_at[pod.key] >= entries[0].seq for pod in waiting)
        if new_demand or not all(map(_is_pod_churn, events)):
            self._bring_forward(Scope.GROWTH, now)
        elif waiting or self._state.ledger.settings.enable_proactive_scaleup:
            self._bring_forward(Scope.GROWTH, (self._last_pass or now) + CHURN_INTERVAL)

    def due(self, now: datetime) -> Scope | None:
        if not self._state.ledger.synced:
            return None
        for scope in (Scope.ALL, Scope.GROWTH):
            if scope in self._due and self._due[scope] <= now:
                return scope
        return Scope.SEARCH if (search := self.search.due()) and search <= now else None

    def planned(self, scope: Scope, now: datetime, plan: Plan) -> None:
        """After a pass that decided something, growth is planned again at once; a scan waits."""
        if scope is Scope.SEARCH:
            self.search.planned(now, plan)
            return
        self._last_pass = now
        if not plan.decisions:
            self._due.pop(Scope.GROWTH, None)
        if plan.next_cursor is not None:
            self._slice_done(now, plan, plan.next_cursor)
        elif scope is Scope.GROWTH and plan.next_deadline and not plan.decisions:
            self._due[scope] = plan.next_deadline

    def heartbeat(self) -> datetime | None:
        """When the log must next show that we are watching, because an idle timer runs."""
        ledger = self._state.ledger
        timing = ledger.synced and ledger.time and ledger.idleness.is_timing(ledger.time)
        return ledger.time + HEARTBEAT if ledger.time and timing else None

    def seconds_to_wait(self, now: datetime) -> float:
        due = [*self._due.values(), self.heartbeat(), self.search.due()]
        waits = (time - now for time in due if time and self._state.ledger.synced)
        return min([self._scan_interval, *waits]).total_seconds()

    def _slice_done(self, now: datetime, plan: Plan, cursor: int) -> None:
        self.cursor, self._began = cursor, self._began or now
        if plan.next_deadline:
            self._scan_again(plan.next_deadline)
        if plan.decisions:
            self._scan_again(now + self._scan_interval)
        if not cursor:
            del self._due[Scope.ALL]
            if self._after_scan:
                self._due[Scope.ALL] = self._after_scan
            self._last_scan, self._after_scan = now, None
            self.scanned, self._began = self._began, None

    def _scan_again(self, time: datetime) -> None:
        self._after_scan = min(time, self._after_scan or time)

    def _bring_forward(self, scope: Scope, time: datetime) -> None:
        self._due[scope] = min(time, self._due.get(scope, time))


class SearchSchedule:
    """The search for cheaper nodes follows changes too, at a pace that keeps its cost small."""

    def __init__(self, state: State, scan_interval: timedelta) -> None:
        self._state = state
        self._scan_interval = scan_interval
        self._wanted: datetime | None = None
        self._last: datetime | None = None
        self.cursor = 0
        """Not zero while a search that takes several passes is under way."""

    def call_for(self, time: datetime) -> None:
        self._last = self._last or time
        self._wanted = min(time, self._wanted or time)

    def due(self) -> datetime | None:
        if self.cursor:
            return self._last
        return (
            max(self._wanted, self._last + self._pause()) if self._wanted and self._last else None
        )

    def planned(self, now: datetime, plan: Plan) -> None:
        if not self.cursor:
            self._wanted = None
        self.cursor, self._last = plan.next_cursor or 0, now
        if plan.decisions:
            # The log may refuse them, and then no change would call for another search.
            self.call_for(now)
        elif plan.next_deadline:
            self.call_for(plan.next_deadline)

    def _pause(self) -> timedelta:
        view, settings = self._state.view, self._state.ledger.settings
        is_on = settings.consolidate or any(g.options.consolidate for g in view.groups.values())
        scans = SCANS_PER_SEARCH if is_on else SCANS_PER_ESTIMATE
        return self._scan_interval * scans * (1 + len(view.nodes) // 1000)


def _ends_a_removal(event: Event) -> bool:
    return isinstance(event, RemovalStepTaken) and event.step is Step.RELEASE


def _is_pod_churn(event: Event) -> bool:
    if isinstance(event, Gone):
        return event.kind in ("Pod", "Shape", "PodController", "ResourceClaim")
    return isinstance(event, Pod | Shape | PodController | ResourceClaim)
