"""Runs a controller only while this process holds the Lease."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from random import Random
from typing import TypeVar

from controller.acting.guard import GuardedApi, lease_permit
from controller.kube.api import Api
from controller.kube.lease import Lease, LeaseTiming
from controller.kube.multi_lease import LeaderElector, MultiLease
from controller.model.clock import Clock
from controller.model.settings import Settings
from controller.runtime.tasks import race

logger = logging.getLogger(__name__)

T = TypeVar("T")


class LeaseLost(Exception):
    pass


class LeaseLapsed(LeaseLost):
    """The Lease could not be renewed in time, and nobody else was seen to take it."""


def uses_leases(settings: Settings) -> bool:
    return settings.leader_elect and not settings.dry_run


def lease_timing(settings: Settings) -> LeaseTiming:
    return LeaseTiming(
        settings.leader_elect_lease_duration.total_seconds(),
        settings.leader_elect_renew_deadline.total_seconds(),
        settings.leader_elect_retry_period.total_seconds(),
    )


def lease_for(
    workload: Api, clock: Clock, settings: Settings, identity: str
) -> LeaderElector | None:
    if not uses_leases(settings):
        return None
    name, timing = settings.leader_elect_resource_name, lease_timing(settings)

    def lease_in(namespace: str) -> Lease:
        return Lease(
            workload, clock, namespace=namespace, name=name, identity=identity, timing=timing
        )

    if not settings.any_namespace:
        return lease_in(settings.namespace)
    own, rng = settings.namespace, Random(identity)
    return MultiLease(workload, lease_in, namespace=own, name=name, timing=timing, rng=rng)


def while_leading(api: Api, lease: LeaderElector | None) -> Api:
    """An API whose writes need the Lease, but neither a writable log nor a current view."""
    return GuardedApi(api, partial(lease_permit, lease))


async def as_leader(lease: LeaderElector | None, work: Callable[[], Awaitable[None]]) -> None:
    """Raises LeaseLost, after cancelling the work, if the Lease cannot be renewed."""
    if lease is None:
        return await work()
    logger.info("Waiting for the Lease")
    await lease.acquire()
    logger.info("Acquired the Lease")
    return await while_held(lease, work)


async def while_held(lease: LeaderElector, work: Callable[[], Awaitable[T]]) -> T:
    """Renews a Lease that has been acquired, for as long as the work takes."""
    working, keeping = await race(work(), lease.keep())
    if working.cancelled():
        keeping.result()
        raise (LeaseLost if lease.held_by_rival else LeaseLapsed)(
            f"lost the Lease, last held by {lease.holder or 'nobody'}, and stopped so that another "
            "replica can lead. Check that the workload cluster's API server answers within "
            "--leader-elect-renew-deadline."
        )
    return working.result()
