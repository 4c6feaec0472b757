"""Wires a controller to real clusters, a log, a port, signals and the machine's clock."""

import asyncio
import logging
import signal
import socket
import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from functools import partial

from prometheus_client import ProcessCollector

from controller.kube.connections import Connections, connect_to
from controller.model.clock import Clock
from controller.model.settings import Settings
from controller.runtime.build import release
from controller.runtime.endpoints import serving
from controller.runtime.journal import Journal
from controller.runtime.service import Service
from controller.runtime.standby import STANDBY_MARK, Runnable, Standby, heartbeats_on_lease
from controller.runtime.supervisor import Supervisor
from controller.runtime.system_clock import SystemClock
from controller.telemetry.meters import Meters
from controller.telemetry.tracing import SendSpan, tracing
from store.base_writer import Writer
from store.errors import LogUnavailableError
from store.locations import is_database, writer_at

logger = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
REOPEN_SECONDS = 2


Opener = Callable[
    [Settings, Mapping[str, str], Meters, SendSpan | None], AbstractAsyncContextManager[Runnable]
]


def new_identity(settings: Settings) -> str:
    return f"{socket.gethostname()}{STANDBY_MARK if settings.standby else '_'}{uuid.uuid4()}"


@asynccontextmanager
async def open_cluster(
    settings: Settings, environ: Mapping[str, str], meters: Meters, send_span: SendSpan | None
) -> AsyncIterator[Runnable]:
    # This opens nothing. It makes a bad URL or a missing driver end a standby now, not when needed.
    writer_at(settings.store)
    async with connect_to(settings, environ) as apis:
        logger.info("Workload cluster: %s", apis.workload_description)
        logger.info("Management cluster: %s", apis.management_description)
        # One identity for all terms, so that we need not wait for our own Lease to expire.
        identity = new_identity(settings)
        supervisor = Supervisor(partial(_service, apis, settings, identity, meters, send_span))
        if settings.standby:
            signs = partial(heartbeats_on_lease, apis.workload, settings)
            yield Standby(lambda: nullcontext(supervisor), signs, settings, SystemClock())
        else:
            yield supervisor


@asynccontextmanager
async def _service(
    apis: Connections, settings: Settings, identity: str, meters: Meters, send_span: SendSpan | None
) -> AsyncIterator[Service]:
    clock, writer = SystemClock(), writer_at(settings.store, dry_run=settings.dry_run)
    async with AsyncExitStack() as resources:
        open_journal = partial(_open_journal, writer, clock, resources)
        # A database is shared with the leader, who would be deposed if another opened the log.
        journal = open_journal if is_database(settings.store) else await open_journal()
        yield Service(
            apis,
            journal,
            settings=settings,
            clock=clock,
            identity=identity,
            metrics=meters.scope(),
            send_span=send_span,
        )


async def _open_journal(
    writer: AbstractAsyncContextManager[Writer], clock: Clock, resources: AsyncExitStack
) -> Journal:
    """Waits for a database that is away."""
    reported = ""
    while True:
        try:
            async with AsyncExitStack() as attempt:
                journal = await Journal.restore(await attempt.enter_async_context(writer), clock)
                resources.push_async_exit(attempt.pop_all())
                return journal
        except LogUnavailableError as error:
            if str(error) != reported:
                logger.error("Nothing is acted on until the log can be opened: %s", error)
            reported = str(error)
        await asyncio.sleep(REOPEN_SECONDS)


class Process:
    def __init__(
        self, settings: Settings, environ: Mapping[str, str], opener: Opener = open_cluster
    ) -> None:
        self._opener = opener
        self._settings = settings
        self._environ = environ
        self._meters = Meters()
        ProcessCollector(registry=self._meters.registry)
        self._stop = asyncio.Event()
        self._service: Runnable | None = None

    async def run(self) -> None:
        """Until a signal has stopped it."""
        # The port comes first, so that probes are answered while a long log is loaded.
        port = serving(
            self._settings.address, self._meters, alive=self._ailment, ready=self._unreadiness
        )
        with self._stopping_on_signal(), tracing(self._environ, release()) as send_span:
            async with port, asyncio.TaskGroup() as tasks:
                work = tasks.create_task(self._serve(send_span))
                await self._stop.wait()
                if self._service is None:
                    work.cancel()

    async def _serve(self, send_span: SendSpan | None) -> None:
        opening = self._opener(self._settings, self._environ, self._meters, send_span)
        async with opening as self._service:
            await self._service.run(self._stop)

    def _ailment(self) -> str:
        return self._service.liveness_failure() if self._service else ""

    def _unreadiness(self) -> str:
        if self._stop.is_set():
            return "the process is stopping"
        return self._service.readiness_failure() if self._service else "the log is being loaded"

    @contextmanager
    def _stopping_on_signal(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, self._signalled, number)
        try:
            yield
        finally:
            for number in STOP_SIGNALS:
                loop.remove_signal_handler(number)

    def _signalled(self, number: signal.Signals) -> None:
        # A second signal changes nothing: stopping is bounded, and haste would leave hooks behind.
        logger.info("Stopping on %s", number.name)
        self._stop.set()
