"""Wires a replica to the real world."""

import logging
import resource
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

from store.locations import writer_at

from controller.fleet.replica import Replica
from controller.fleet.tenant import Outlets
from controller.fleet.wiring import wired
from controller.model.settings import Settings
from controller.runtime.process import new_identity
from controller.telemetry.meters import Meters
from controller.telemetry.tracing import SendSpan

logger = logging.getLogger(__name__)


@asynccontextmanager
async def whole_fleet(
    settings: Settings, environ: Mapping[str, str], meters: Meters, send_span: SendSpan | None
) -> AsyncIterator[Replica]:
    """An `Opener` for the process."""
    log_of = partial(writer_at, settings.store, dry_run=settings.dry_run)
    # This opens nothing. It makes a bad URL or a missing driver end the process, not each Cluster.
    log_of()
    _allow_many_connections()
    async with wired(settings, environ) as wiring:
        logger.info("Management cluster: %s", wiring.management.description)
        yield Replica(wiring, Outlets(log_of, meters, send_span), new_identity())


def _allow_many_connections() -> None:
    """Each Cluster takes some twenty, and the usual soft limit on open files is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
