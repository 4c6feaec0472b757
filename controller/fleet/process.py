"""Opens a fleet's replica, with real connections and logs."""

import logging
import resource
from asyncio import sslproto
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

from controller.fleet.cluster_runner import SharedResources
from controller.fleet.context import FleetContext, connect_fleet
from controller.fleet.leases import FleetLeases
from controller.fleet.replica import Replica
from controller.kube.multi_lease import list_objects
from controller.model.settings import Settings
from controller.runtime.process import new_identity
from controller.runtime.standby import Standby, renewal_by_regular
from controller.runtime.supervisor import Runnable
from controller.telemetry.meters import Meters
from controller.telemetry.tracing import SendSpan
from store.locations import writer_at

logger = logging.getLogger(__name__)

_TLS_BUFFER_BYTES = 16 * 1024


@asynccontextmanager
async def open_fleet(
    settings: Settings, environ: Mapping[str, str], meters: Meters, send_span: SendSpan | None
) -> AsyncIterator[Runnable]:
    """An `Opener` for the process."""
    log_of = partial(writer_at, settings.store, dry_run=settings.dry_run)
    # This opens nothing. It makes a bad URL or a missing driver end the process, not each Cluster.
    log_of()
    _allow_many_connections()
    async with connect_fleet(settings, environ) as context:
        logger.info("Management cluster: %s", context.management.description)
        shared = SharedResources(log_of, meters, send_span)

        def new_replica() -> Replica:
            return Replica(context, shared, new_identity(settings))

        yield standby_for(context, new_replica) if settings.standby else new_replica()


def standby_for(context: FleetContext, new_replica: Callable[[], Replica]) -> Standby:
    """Each replica renews a Lease of its own, so none has to ask for its Clusters back."""

    async def heartbeats() -> set[str]:
        leases = await list_objects(context.management.api, FleetLeases(context, "").query)
        return set().union(*map(renewal_by_regular, leases))

    return Standby(new_replica, heartbeats, context.settings, context.clock)


def _allow_many_connections() -> None:
    """Each Cluster takes some twenty, and the usual soft limit on open files is 1,024."""
    # asyncio's default of 256 KiB for each would come to 5 MiB a Cluster.
    sslproto.SSLProtocol.max_size = _TLS_BUFFER_BYTES
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
