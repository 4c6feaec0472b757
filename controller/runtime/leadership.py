"""Runs a controller only while this process holds the Lease."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from controller.kube.api import Api
from controller.kube.lease import Lease, LeaseTiming
from controller.model.clock import Clock
from controller.model.settings import Settings

logger = logging.getLogger(__name__)


class LeaseLost(Exception):
    pass


def lease_for(workload: Api, clock: Clock, settings: Settings, identity: str) -> Lease | None:
    if settings.dry_run or not settings.leader_elect:
        return None
    timing = LeaseTiming(
        settings.leader_elect_lease_duration.total_seconds(),
        settings.leader_elect_renew_deadline.total_seconds(),
        settings.leader_elect_retry_period.total_seconds(),
    )
    name = settings.leader_elect_resource_name
    return Lease(
        workload, clock, namespace=settings.namespace, name=name, identity=identity, timing=timing
    )


async def as_leader(lease: Lease | None, work: Callable[[], Awaitable[None]]) -> None:
    """Raises LeaseLost, after cancelling the work, if the Lease cannot be renewed."""
    if lease is None:
        return await work()
    logger.info("Waiting for the Lease")
    await lease.acquire()
    logger.info("Acquired the Lease")
    working, keeping = asyncio.ensure_future(work()), asyncio.ensure_future(lease.keep())
    try:
        await asyncio.wait([working, keeping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        keeping.cancel()
        await asyncio.wait([working, keeping])
    if working.cancelled():
        raise LeaseLost("the Lease could not be renewed, so another replica may lead now.")
    return working.result()
