"""A fleet's settings, clock and connections, which tests replace with simulated ones."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from controller.fleet.nesting import NestingLimitedClient
from controller.fleet.watches import SharedWatches
from controller.kube.access import AccessSource, ConnectionConfigError
from controller.kube.api import Api
from controller.kube.client import Client
from controller.kube.connections import open_management
from controller.kube.rate_limit import limited
from controller.kube.transport import Transport
from controller.model.clock import Clock
from controller.model.names import FIELD_MANAGER
from controller.model.settings import Settings
from controller.runtime.system_clock import SystemClock


@dataclass(frozen=True, slots=True)
class ApiClients:
    """Two clients of one server under one rate limit. `spare` gets what `api` leaves of it."""

    api: Api
    spare: Api
    description: str


@dataclass(frozen=True, slots=True)
class FleetContext:
    settings: Settings
    environ: Mapping[str, str]
    clock: Clock
    management: ApiClients
    """The fleet's own. It has no rate limit, which one Cluster could use up for all."""
    watches: SharedWatches
    management_clients: Callable[[], ApiClients]
    """Each call gives a rate limit of its own, as a separate process would have."""
    workload_clients: Callable[[AccessSource], AbstractAsyncContextManager[ApiClients]]


@asynccontextmanager
async def connect_fleet(
    settings: Settings, environ: Mapping[str, str]
) -> AsyncIterator[FleetContext]:
    """Raises `ConnectionConfigError` for unusable files. No server is contacted yet."""
    async with AsyncExitStack() as stack:
        transport = await open_management(stack, settings, environ)
        own = _clients(NestingLimitedClient, transport, 0, 0)
        watches = SharedWatches(own.api)
        stack.push_async_callback(watches.close)
        rate = settings.kube_client_qps, settings.kube_client_burst
        yield FleetContext(
            settings,
            environ,
            SystemClock(),
            own,
            watches,
            partial(_clients, NestingLimitedClient, transport, *rate),
            partial(_workload_clients, *rate),
        )


@asynccontextmanager
async def _workload_clients(
    qps: float, burst: int, source: AccessSource
) -> AsyncIterator[ApiClients]:
    access = await source.load(rejected=False)
    try:
        transport = Transport(source, access)
    except ConnectionConfigError as error:
        raise ConnectionConfigError(f"{source} cannot be used: {error}") from None
    try:
        yield _clients(Client, transport, qps, burst)
    finally:
        await transport.close()


def _clients(client: type[Client], transport: Transport, qps: float, burst: int) -> ApiClients:
    return ApiClients(*limited(client(transport, FIELD_MANAGER), qps, burst), str(transport))
