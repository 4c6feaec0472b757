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
from controller.model.settings import Settings
from controller.runtime.build import release
from controller.runtime.endpoints import serving
from controller.runtime.heap import keep_trimming
from controller.runtime.journal import Journal
from controller.runtime.service import Service
from controller.runtime.shared_log import SharedLog
from controller.runtime.standby import STANDBY_MARK, Standby, heartbeats_on_lease
from controller.runtime.supervisor import Runnable, Supervisor
from controller.runtime.system_clock import SystemClock
from controller.runtime.tasks import race
from controller.telemetry.meters import Meters
from controller.telemetry.tracing import SendSpan, tracing
from store.locations import is_database, writer_at

logger = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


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
        may_lead = asyncio.Event() if settings.standby else None
        service = partial(_open_service, apis, settings, identity, meters, send_span, may_lead)
        supervisor = Supervisor(service)
        if settings.standby:
            heartbeats = partial(heartbeats_on_lease, apis.workload, settings)
            yield Standby(lambda: supervisor, heartbeats, settings, SystemClock(), may_lead)
        else:
            yield supervisor


@asynccontextmanager
async def _open_service(
    apis: Connections,
    settings: Settings,
    identity: str,
    meters: Meters,
    send_span: SendSpan | None,
    may_lead: asyncio.Event | None,
) -> AsyncIterator[Service]:
    clock = SystemClock()
    async with AsyncExitStack() as resources:
        log: Journal | SharedLog = SharedLog(settings, clock, resources)
        if not is_database(settings.store):
            writer = await resources.enter_async_context(writer_at(settings.store))
            log = await Journal.restore(writer, clock)
        yield Service(
            apis,
            log,
            settings=settings,
            clock=clock,
            identity=identity,
            metrics=meters.scope(),
            send_span=send_span,
            may_lead=may_lead,
        )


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
            working, _ = await race(work.run(stop), keep_trimming())
            working.result()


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
