"""What a fleet has of the world outside."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from controller.fleet.depth import ShallowClient
from controller.fleet.watches import SharedWatches
from controller.kube.access import AccessSource, ConnectionConfigError
from controller.kube.api import Api
from controller.kube.client import Client
from controller.kube.kubeconfig import Kubeconfig
from controller.kube.rate_limit import limited
from controller.kube.service_account import ServerUrl, ServiceAccount
from controller.kube.transport import Transport
from controller.model.clock import Clock
from controller.model.names import FIELD_MANAGER
from controller.model.settings import Settings
from controller.runtime.system_clock import SystemClock


@dataclass(frozen=True, slots=True)
class Line:
    """A way to one server under one rate limit. `spare` gets what `api` leaves of that."""

    api: Api
    spare: Api
    description: str


@dataclass(frozen=True, slots=True)
class Wiring:
    settings: Settings
    environ: Mapping[str, str]
    clock: Clock
    management: Line
    """The fleet's own. It has no rate limit, which one Cluster could use up for all."""
    watches: SharedWatches
    management_line: Callable[[], Line]
    """Each call gives a rate limit of its own, as a separate process would have."""
    workload_line: Callable[[AccessSource], AbstractAsyncContextManager[Line]]


@asynccontextmanager
async def wired(settings: Settings, environ: Mapping[str, str]) -> AsyncIterator[Wiring]:
    """Raises `ConnectionConfigError` for unusable files. No server is contacted yet."""
    source = _management_source(settings, environ)
    try:
        transport = Transport(source, await source.load(rejected=False))
    except ConnectionConfigError as error:
        raise ConnectionConfigError(
            f"Cannot connect to the management cluster with {source}: {error}"
        ) from None
    own = _line(ShallowClient, transport, 0, 0)
    watches = SharedWatches(own.api)
    rate = settings.kube_client_qps, settings.kube_client_burst
    try:
        yield Wiring(
            settings,
            environ,
            SystemClock(),
            own,
            watches,
            partial(_line, ShallowClient, transport, *rate),
            partial(_workload_line, *rate),
        )
    finally:
        await watches.close()
        await transport.close()


def _management_source(settings: Settings, environ: Mapping[str, str]) -> AccessSource:
    """The same flags lead to the management cluster as without `--fleet`."""
    if settings.cloud_config:
        return Kubeconfig(Path(settings.cloud_config), environ)
    if not settings.clusterapi_cloud_config_authoritative:
        if settings.kubeconfig:
            return Kubeconfig(Path(settings.kubeconfig), environ)
        if settings.kubernetes:
            return ServerUrl(settings.kubernetes, environ)
    return ServiceAccount(environ)


@asynccontextmanager
async def _workload_line(qps: float, burst: int, source: AccessSource) -> AsyncIterator[Line]:
    access = await source.load(rejected=False)
    try:
        transport = Transport(source, access)
    except ConnectionConfigError as error:
        raise ConnectionConfigError(f"{source} cannot be used: {error}") from None
    try:
        yield _line(Client, transport, qps, burst)
    finally:
        await transport.close()


def _line(client: type[Client], transport: Transport, qps: float, burst: int) -> Line:
    return Line(*limited(client(transport, FIELD_MANAGER), qps, burst), str(transport))
