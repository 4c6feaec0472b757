"""Removes our taints, hooks and pauses, at a time when no controller of ours can be running."""

import asyncio
from collections.abc import Callable
from datetime import timedelta

from controller.acting.cleanup.sweep import Sweep, SweepResult
from controller.acting.guard import GuardedApi, WritesSuspended
from controller.kube.api import Api
from controller.kube.multi_lease import LeaderElector

POLL_SECONDS = 0.1


def is_capstan(holder: str) -> bool:
    """Cluster Autoscaler goes by its pod's name alone, which cannot have an underscore."""
    return "_" in holder or holder.startswith("capstan")


async def release_under_lease(
    sweep_through: Callable[[Api, Api], Sweep],
    apis: tuple[Api, Api],
    lease: LeaderElector | None,
    wait: timedelta,
) -> SweepResult:
    """Raises TimeoutError if another Capstan keeps the Lease: its hooks are in use.

    If Cluster Autoscaler holds the Lease, that keeps our controllers out just as well.
    """
    if lease is None:
        return await sweep_through(*apis).until_clean(wait)

    def may_write() -> bool:
        return lease.held or (lease.held_by_rival and not is_capstan(lease.holder))

    def permit() -> float | None:
        if not may_write():
            raise WritesSuspended("we do not hold the Lease")
        return lease.seconds_left or None

    async def contend() -> None:
        await lease.acquire()
        await lease.keep()

    contending = asyncio.create_task(contend())
    try:
        async with asyncio.timeout(wait.total_seconds()):
            while not may_write():  # noqa: ASYNC110 - a Lease has nothing to await
                await asyncio.sleep(POLL_SECONDS)
        return await sweep_through(*(GuardedApi(api, permit) for api in apis)).until_clean(wait)
    finally:
        contending.cancel()
        if lease.held:
            await lease.release()
