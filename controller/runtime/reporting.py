"""Everything that tells users what a leading controller does. None of it can hold up an action."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from controller.kube.api import ApiError, Ref
from controller.kube.connections import Connections
from controller.kube.multi_lease import LeaderElector
from controller.model.clock import Clock
from controller.model.event import Entry, Fact, Gone
from controller.observing.versions import version_warnings
from controller.reporting.event_recorder import EventRecorder, InvolvedObject
from controller.reporting.notices import Target, notice_of, notices
from controller.reporting.problem_reporter import ProblemReporter
from controller.reporting.status_config_map import StatusConfigMap, status_ref
from controller.runtime.controller import Controller
from controller.runtime.exceptions import reporting
from controller.runtime.leadership import while_leading
from controller.runtime.records import to_entry
from controller.status.current import CurrentStatus
from controller.status.problems import Problem
from controller.telemetry import catalog
from controller.telemetry.counters import INTERNAL_ERROR, Counters
from controller.telemetry.decision_spans import closing_spans, step_span
from controller.telemetry.gauges import status_gauges
from controller.telemetry.meters import MetricScope, Reading
from controller.telemetry.open_decisions import OpenDecisions, open_decision_ids
from controller.telemetry.quantiles import RecentDurations
from controller.telemetry.spans import trace_id
from controller.telemetry.tracing import SendSpan

FAREWELL_SECONDS = 2
RESTART_SECONDS = 5
VERSIONS_RETRY_SECONDS = 30
VERSIONS_RECHECK_SECONDS = 600


class Reporting:
    def __init__(
        self,
        controller: Controller,
        apis: Connections,
        lease: LeaderElector | None,
        *,
        clock: Clock,
        identity: str,
        metrics: MetricScope,
        send_span: SendSpan | None,
    ) -> None:
        journal, settings = controller.journal, controller.settings
        self._controller = controller
        self._apis = apis
        self._journal = journal
        self._clock = clock
        self._metrics = metrics
        self._send_span = send_span
        self._trace_id = partial(trace_id, journal.log.log_id)
        self._decisions = OpenDecisions(journal.state)
        self._current = CurrentStatus(journal.state, settings, journal.now())
        self._problems = ProblemReporter(self._current, journal.now, self._record_problem)
        self._durations = RecentDurations()
        self._counters = Counters(metrics, journal.state)
        self._recorder: EventRecorder | None = None
        self._status: StatusConfigMap | None = None
        if not settings.dry_run:
            workload = while_leading(apis.workload_spare, lease)
            management = while_leading(apis.management_spare, lease)
            self._recorder = EventRecorder(
                workload,
                management,
                journal.state.view,
                group_ref=self._group_ref,
                metrics=metrics,
                identity=identity,
            )
            if settings.write_status_configmap:
                self._status = StatusConfigMap(workload, settings, self._current, journal.now)

    async def attach(self) -> None:
        """Call before the controller leads. Loads the decisions that are still open."""
        self._journal.subscribe(self._notice)
        for decision in sorted(set(open_decision_ids(self._journal.state.ledger))):
            async for page in self._journal.log.read(after=decision - 1, decision=decision):
                for record in page:
                    self._decisions.add(to_entry(record))
        self._controller.health.on_timed.append(self._timed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._check_versions())
            tasks.create_task(self._problems.run())
            if self._status:
                tasks.create_task(_keep_running("the status", self._status.run))
            if self._recorder:
                tasks.create_task(_keep_running("a Kubernetes Event", self._recorder.run))

    async def flush(self) -> None:
        """Gives the last Events a moment, while `run` still runs."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                if self._recorder:
                    await self._recorder.flushed()

    async def withdraw(self) -> None:
        """Call once `run` has ended."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                if self._status:
                    await self._status.remove()

    def gauges(self) -> Iterator[Reading]:
        with reporting("the gauges"):
            yield from status_gauges(self._current, self._controller.settings, self._journal.now())
        yield from self._durations.gauges()
        health = self._controller.health
        epoch = self._clock.now().timestamp() - self._clock.monotonic()
        yield catalog.LAST_ACTIVITY, round(epoch + health.turned_at), "main"
        if health.succeeded_at is not None:
            for activity in ("autoscaling", "scaleUp", "scaleDown"):
                yield catalog.LAST_ACTIVITY, round(epoch + health.succeeded_at), activity

    async def _check_versions(self) -> None:
        apis, group = self._apis, self._controller.settings.capi_group
        while True:
            with suppress(ApiError):  # The observer reports a server that cannot be reached.
                warnings = await version_warnings(apis.workload, apis.management, group)
                self._current.version_warnings = warnings
                if not warnings:
                    return
                # An upgrade must end the alert without a restart.
                await asyncio.sleep(VERSIONS_RECHECK_SECONDS)
            await asyncio.sleep(VERSIONS_RETRY_SECONDS)

    def _timed(self, activity: str, seconds: float) -> None:
        self._metrics.add(catalog.FUNCTION_DURATION, seconds, activity)
        self._durations.add(activity, seconds)
        if activity == "main" and self._journal.failure:
            self._metrics.add(catalog.ERRORS, 1, INTERNAL_ERROR)

    def _notice(self, entries: Sequence[Entry]) -> None:
        """This runs inside the commit of an action, which an error in a report must not end."""
        about = f"the events up to #{entries[-1].seq}"
        with reporting(about):
            self._current.notice(entries)
        for entry in entries:
            if not isinstance(entry.event, Fact | Gone):
                with reporting(f"event #{entry.seq}"):
                    self._report(entry)
        with reporting(about):
            self._end_decisions(entries[-1].time)

    def _report(self, entry: Entry) -> None:
        decision = self._decisions.add(entry)
        self._counters.count(entry, decision)
        if decision and self._send_span:
            self._send_span(step_span(self._trace_id(decision.id), decision, entry))
        if self._recorder:
            status = self._status.involved if self._status else None
            for notice in notices(entry.event, decision, self._journal.state.view):
                self._recorder.record(notice, entry.decision, entry.time, status)

    def _record_problem(self, problem: Problem, time: datetime) -> None:
        notice, status = notice_of(problem), self._status.involved if self._status else None
        if status is None and notice.kind.target is Target.STATUS:
            # An Event's object need not exist, and this problem has no other to be put on.
            status = InvolvedObject(status_ref(self._controller.settings))
        if self._recorder:
            self._recorder.record(notice, None, time, status)

    def _group_ref(self, key: str) -> Ref:
        return self._controller.context.cluster_api.ref(key)

    def _end_decisions(self, time: datetime) -> None:
        for decision in self._decisions.take_finished():
            self._counters.count_end(decision)
            if self._send_span:
                for span in closing_spans(self._trace_id, decision, time):
                    self._send_span(span)


async def _keep_running(about: str, run: Callable[[], Awaitable[None]]) -> None:
    while True:
        with reporting(about):
            await run()
        await asyncio.sleep(RESTART_SECONDS)
