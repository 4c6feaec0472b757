"""The process around a controller: real clusters, the log, the HTTP port and signals."""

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
from controller.runtime.standby import STANDBY_MARK, Standby, heartbeats_on_lease
from controller.runtime.supervisor import Runnable, Supervisor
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
        # The identity outlives a lapse of the Lease, so that we need not wait for it to expire.
        identity = new_identity(settings)
        supervisor = Supervisor(partial(_open_service, apis, settings, identity, meters, send_span))
        if settings.standby:
            heartbeats = partial(heartbeats_on_lease, apis.workload, settings)
            yield Standby(lambda: supervisor, heartbeats, settings, SystemClock())
        else:
            yield supervisor


@asynccontextmanager
async def _open_service(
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
    """Retries for as long as the database is unavailable."""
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


async def run_process(settings: Settings, environ: Mapping[str, str], opener: Opener) -> None:
    """Runs one cluster or a fleet, whichever `opener` gives, until a signal stops it."""
    meters = Meters()
    ProcessCollector(registry=meters.registry)
    with _stop_signal() as stop, tracing(environ, release()) as send_span:
        work = Supervisor(partial(opener, settings, environ, meters, send_span))

        def ready() -> str:
            return "the process is stopping" if stop.is_set() else work.readiness_failure()

        # The port comes first, so that probes are answered while a long log is loaded.
        async with serving(settings.address, meters, alive=work.liveness_failure, ready=ready):
            await work.run(stop)


@contextmanager
def _stop_signal() -> Iterator[asyncio.Event]:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def signalled(number: signal.Signals) -> None:
        # A second signal changes nothing: stopping is bounded, and haste would leave hooks behind.
        logger.info("Stopping on %s", number.name)
        stop.set()

    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, signalled, number)
    try:
        yield stop
    finally:
        for number in STOP_SIGNALS:
            loop.remove_signal_handler(number)
