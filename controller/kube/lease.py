"""Leader election on a Lease, by the same rules as client-go, so that either can follow the other.

Clocks of different machines are never compared. A rival waits one whole lease duration on its own
clock from the moment it saw the record change. The leader counts the shorter renew deadline from
before it sent its last successful renewal. So the leader stops first, by the difference at least.
"""

import asyncio
import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from controller.kube.api import Api, ApiError, Conflict, Json, NotFound, Ref
from controller.kube.resources import LEASES
from controller.model.clock import Clock

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class LeaseTiming:
    duration_seconds: float = 15
    renew_deadline_seconds: float = 10
    retry_seconds: float = 2

    def __post_init__(self) -> None:
        if not 0 < self.retry_seconds < self.renew_deadline_seconds < self.duration_seconds:
            raise ValueError(
                f"--leader-elect-retry-period ({self.retry_seconds:g}s), "
                f"--leader-elect-renew-deadline ({self.renew_deadline_seconds:g}s) and "
                f"--leader-elect-lease-duration ({self.duration_seconds:g}s) must be above zero "
                "and each longer than the one before. The defaults are 2s, 10s and 15s."
            )


class Lease:
    """`identity` must differ between any two processes, also across restarts."""

    def __init__(
        self,
        api: Api,
        clock: Clock,
        *,
        namespace: str,
        name: str,
        identity: str,
        timing: LeaseTiming,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        self._api = api
        self._clock = clock
        self._ref = Ref(LEASES, namespace, name)
        self._identity = identity
        self._timing = timing
        self._labels = {"labels": dict(labels)} if labels else {}
        self._deadline = -math.inf
        self._record: Json = {}
        self._record_seen_at = -math.inf
        self._written: Json | None = None
        """The object as our last write left it, if that is known."""
        self._releases = 0
        self._turn = asyncio.Lock()

    @property
    def seconds_left(self) -> float:
        """Check this before every write, and give the write no longer."""
        return max(0.0, self._deadline - self._clock.monotonic())

    @property
    def held(self) -> bool:
        return self.seconds_left > 0

    @property
    def holder(self) -> str:
        """Who held the Lease when we last looked."""
        return str(self._record.get("holderIdentity") or "")

    @property
    def held_by_rival(self) -> bool:
        """As far as we have seen: another holds it, and we have not waited out its duration."""
        duration = self._record.get("leaseDurationSeconds") or self._timing.duration_seconds
        expired = self._clock.monotonic() >= self._record_seen_at + duration
        return self.holder not in ("", self._identity) and not expired

    def notice(self, lease: Json) -> None:
        """Take note of the object. One that is out of date can only make us wait longer."""
        record = lease.get("spec") or {}
        if record != self._record:
            self._record, self._record_seen_at = record, self._clock.monotonic()

    async def acquire(self) -> None:
        """Returns once we lead, however long that takes."""
        while True:
            if await self.try_to_acquire():
                return
            await asyncio.sleep(self._timing.retry_seconds)

    async def try_to_acquire(self) -> bool:
        await self._attempt(self._timing.renew_deadline_seconds)
        return self.held

    async def keep(self) -> None:
        """Renews the Lease, and returns when it is lost or released."""
        while self.held:
            await asyncio.sleep(min(self._timing.retry_seconds, self.seconds_left))
            if self.held:
                # One request that hangs must leave time for another.
                await self._attempt(min(self.seconds_left, self._timing.renew_deadline_seconds / 2))

    async def release(self) -> None:
        """Lets a rival start at once, so call it only when no write of ours is under way."""
        self._releases += 1
        self._deadline = -math.inf
        try:
            async with asyncio.timeout(self._timing.renew_deadline_seconds / 2), self._turn:
                lease = await self._fetch()
                if lease and self.holder == self._identity:
                    await self._write(lease, {"holderIdentity": "", "leaseDurationSeconds": 1})
        except (ApiError, TimeoutError) as error:
            _log.warning("%s was not released and will expire: %s", self._ref, _describe(error))

    async def _attempt(self, timeout_seconds: float) -> None:
        started_at, was_held, releases = self._clock.monotonic(), self.held, self._releases
        try:
            async with asyncio.timeout(timeout_seconds), self._turn:
                ours = await self._claim()
        except Conflict:
            return
        except (ApiError, TimeoutError) as error:
            _log.warning("Cannot take or renew %s: %s", self._ref, _describe(error))
            return
        # A term that has lapsed or been given up stays over, even if a late renewal got through.
        if ours and releases == self._releases and (self.held or not was_held):
            self._deadline = started_at + self._timing.renew_deadline_seconds
        else:
            self._deadline = -math.inf

    async def _claim(self) -> bool:
        if self._written and self.held:
            # The write is conditional, so a renewal needs no read before it.
            with suppress(Conflict, NotFound):
                return await self._claim_from(self._written)
        return await self._claim_from(await self._fetch())

    async def _claim_from(self, lease: Json | None) -> bool:
        if self.held_by_rival:
            return False
        now = self._clock.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": math.ceil(self._timing.duration_seconds),
            "renewTime": now,
        }
        if self.holder != self._identity or not lease:
            transitions = (self._record.get("leaseTransitions") or 0) + 1 if lease else 0
            spec |= {"acquireTime": now, "leaseTransitions": transitions}
        await self._write(lease, spec)
        return True

    async def _fetch(self) -> Json | None:
        try:
            lease = await self._api.get(self._ref)
        except NotFound:
            # The last record stands: a leader does not stop at once because its Lease was deleted.
            return None
        self.notice(lease)
        return lease

    async def _write(self, lease: Json | None, spec: Json) -> None:
        self._written = None
        if lease:
            # Not a patch: the priority level for leader election takes only get, create and update.
            body = {**lease, "spec": {**(lease.get("spec") or {}), **spec}}
            self._written = await self._api.update(self._ref, body)
        else:
            metadata = {"namespace": self._ref.namespace, "name": self._ref.name, **self._labels}
            body = {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata}
            self._written = await self._api.create(LEASES, {**body, "spec": spec})
        self.notice(self._written)


def _describe(error: Exception) -> str:
    return str(error) or "timed out"
