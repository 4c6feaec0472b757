"""A replica that runs only while no regular replica does, so history stays in the regular log.

This only decides who asks for the Lease. Who may write is decided by the Lease alone.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from controller.kube.api import Api, ApiError, Json, NotFound, Ref
from controller.kube.multi_lease import LeaderElector
from controller.kube.resources import LEASES
from controller.model.clock import Clock
from controller.model.settings import Settings
from controller.runtime.supervisor import Runnable
from controller.runtime.tasks import wait_at_most

logger = logging.getLogger(__name__)

STANDBY_MARK = "_standby_"
"""Part of the holder identity of every standby."""
ASKED_TO_HAND_BACK = "capstan.cluster.x-k8s.io/hand-back"
"""An annotation of the Lease. A regular replica that waits for a standby puts the time there."""

ReadHeartbeats = Callable[[], Awaitable[set[str]]]
"""Reads heartbeats. Any that the previous call did not return shows a live regular replica."""


class Standby:
    def __init__(
        self,
        new_runnable: Callable[[], Runnable],
        read_heartbeats: ReadHeartbeats,
        settings: Settings,
        clock: Clock,
        may_lead: asyncio.Event | None = None,
    ) -> None:
        """A runnable that waits for `may_lead` is started early, to read the cluster meanwhile."""
        self._may_lead = may_lead
        self._new_runnable = new_runnable
        self._read_heartbeats = read_heartbeats
        self._clock = clock
        self._retry_seconds = settings.leader_elect_retry_period.total_seconds()
        # Long enough for the restart of a pod.
        takeover_seconds = 2 * settings.leader_elect_lease_duration.total_seconds()
        self._head_start_seconds = takeover_seconds / 2 if may_lead else 0
        self._start_seconds = takeover_seconds - self._head_start_seconds
        self._seen: set[str] = set()
        self._problem = "the Lease has not been read yet"
        self._runnable: Runnable | None = None

    async def run(self, stop: asyncio.Event) -> None:
        logger.info("Standing by for as long as a regular replica lives")
        alive_at = self._clock.monotonic()
        while not stop.is_set():
            if await self._sees_heartbeat():
                alive_at = self._clock.monotonic()
            elif self._clock.monotonic() - alive_at >= self._start_seconds:
                await self._stand_in(stop)
                alive_at = self._clock.monotonic()
            await wait_at_most(stop, self._retry_seconds)

    def liveness_failure(self) -> str:
        return self._runnable.liveness_failure() if self._runnable else ""

    def readiness_failure(self) -> str:
        return self._problem

    async def _stand_in(self, stop: asyncio.Event) -> None:
        hand_back = asyncio.Event()
        self._runnable = self._new_runnable()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._runnable.run(hand_back))
            permitting = tasks.create_task(self._let_lead())
            while not stop.is_set() and not await self._sees_heartbeat():
                await wait_at_most(stop, self._retry_seconds)
            logger.info("Handing back")
            permitting.cancel()
            hand_back.set()
        self._runnable = None
        if self._may_lead:
            self._may_lead.clear()

    async def _let_lead(self) -> None:
        await asyncio.sleep(self._head_start_seconds)
        logger.warning("No regular replica shows life, so this standby stands in")
        if self._may_lead:
            self._may_lead.set()

    async def _sees_heartbeat(self) -> bool:
        try:
            heartbeats = await asyncio.wait_for(self._read_heartbeats(), self._retry_seconds * 2)
        except (ApiError, TimeoutError) as error:
            logger.warning("Cannot read the Lease: %s", str(error) or "timed out")
            return False
        fresh, self._seen, self._problem = heartbeats - self._seen, heartbeats, ""
        return bool(fresh)


def renewal_by_regular(lease: Json) -> set[str]:
    spec = lease.get("spec") or {}
    holder = spec.get("holderIdentity")
    return {f"{holder} {spec.get('renewTime')}"} if holder and STANDBY_MARK not in holder else set()


async def heartbeats_on_lease(workload: Api, settings: Settings) -> set[str]:
    try:
        lease = await workload.get(_lease_of(settings))
    except NotFound:
        return set()
    request = (lease["metadata"].get("annotations") or {}).get(ASKED_TO_HAND_BACK)
    return renewal_by_regular(lease) | ({request} if request else set())


async def ask_standbys_to_hand_back(
    workload: Api, settings: Settings, clock: Clock, lease: LeaderElector
) -> None:
    """Run by a regular replica, until it holds the Lease."""
    while not lease.held:
        pause = settings.leader_elect_retry_period / 2
        if STANDBY_MARK in lease.holder:
            patch = {"metadata": {"annotations": {ASKED_TO_HAND_BACK: clock.now().isoformat()}}}
            try:
                await workload.patch(_lease_of(settings), patch)
                # Seldom, since each request makes one of the standby's renewals conflict.
                pause = settings.leader_elect_lease_duration
            except ApiError as error:
                logger.warning("Cannot ask %s to hand back: %s", lease.holder, error)
        await asyncio.sleep(pause.total_seconds())


def _lease_of(settings: Settings) -> Ref:
    return Ref(LEASES, settings.namespace, settings.leader_elect_resource_name)
