"""Leader election across all the Leases of one name, in whatever namespace.

Cluster Autoscaler's chart puts its Lease into the namespace of its release, which may be any. So we
lead only while no rival holds any of them. We also hold those that exist, so that an autoscaler
that comes back finds its Lease taken. One that creates a new Lease cannot be kept out: then our
term ends as soon as the watch shows it.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import aclosing
from random import Random

import msgspec

from controller.kube import reflector
from controller.kube.api import Api, ApiError, Forbidden, Json, Query
from controller.kube.lease import Lease, LeaseTiming
from controller.kube.resources import LEASES

_log = logging.getLogger(__name__)


def leases_named(name: str) -> Query:
    return Query(LEASES, field_selector=f"metadata.name={name}")


async def list_objects(api: Api, query: Query) -> list[Json]:
    return msgspec.json.decode(await api.list(query))["items"] or []


class MultiLease:
    """Is used just as a `Lease` is. `lease_in` makes the Lease of a namespace."""

    def __init__(
        self,
        api: Api,
        lease_in: Callable[[str], Lease],
        *,
        namespace: str,
        name: str,
        timing: LeaseTiming,
        rng: Random,
    ) -> None:
        self._api = api
        self._lease_in = lease_in
        self._namespace = namespace
        self._query = leases_named(name)
        self._timing = timing
        self._rng = rng
        self._own = lease_in(namespace)
        self._others: dict[str, Lease] = {}
        self._leads = False
        self._last_warning = ""

    @property
    def seconds_left(self) -> float:
        return self._own.seconds_left if self._leads and not self._rivals() else 0

    @property
    def held(self) -> bool:
        return self.seconds_left > 0

    @property
    def holder(self) -> str:
        leases = (self._own, *self._others.values())
        return next((lease for lease in leases if lease.held_by_rival), self._own).holder

    @property
    def held_by_rival(self) -> bool:
        return self._own.held_by_rival or bool(self._rivals())

    async def acquire(self) -> None:
        while True:
            if await self.try_to_acquire():
                return
            # With jitter, or two candidates in different namespaces could give way for ever.
            await asyncio.sleep(self._timing.retry_seconds * self._rng.uniform(0.5, 1))

    async def try_to_acquire(self) -> bool:
        self._leads = False
        if not await self._no_rival_listed() or not await self._own.try_to_acquire():
            return False
        await self._hold_the_others()
        # Of two that begin at once in different namespaces, at least one sees the other now.
        self._leads = await self._no_rival_listed()
        if not self._leads:
            await self.release()
        return self.held

    async def keep(self) -> None:
        tasks = [asyncio.ensure_future(w) for w in (self._own.keep(), self._watch(), self._renew())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        self._leads = False
        done.pop().result()

    async def release(self) -> None:
        self._leads = False
        held = [lease for lease in self._others.values() if lease.held]
        await asyncio.gather(*(lease.release() for lease in (*held, self._own)))

    def _rivals(self) -> dict[str, Lease]:
        return {
            namespace: lease for namespace, lease in self._others.items() if lease.held_by_rival
        }

    async def _no_rival_listed(self) -> bool:
        try:
            async with asyncio.timeout(self._timing.renew_deadline_seconds):
                self._notice_all(await list_objects(self._api, self._query))
        except Forbidden:
            # Roles from an earlier release must not stop all scaling.
            self._warn(
                "Leases in other namespaces may not be listed, so an autoscaler that uses one "
                "would act at the same time. 'capstan check' names the rule to add."
            )
        except (ApiError, TimeoutError) as error:
            self._warn(f"Cannot list the Leases: {str(error) or 'timed out'}")
            return False
        for namespace, lease in self._rivals().items():
            self._warn(f"Standing by, since {lease.holder} holds the Lease in {namespace}")
        return not self._rivals()

    async def _renew(self) -> None:
        while not self._rivals():
            await asyncio.sleep(self._timing.retry_seconds)
            await self._hold_the_others()

    async def _hold_the_others(self) -> None:
        """A Lease that cannot be written does not end our term, as long as no rival takes it."""
        await asyncio.gather(*(lease.try_to_acquire() for lease in self._others.values()))

    async def _watch(self) -> None:
        """Returns when a rival holds one of the Leases."""
        listed: list[Json] = []
        notifications = reflector.list_and_watch(self._api, self._query, self._rng)
        async with aclosing(notifications):
            async for notification in notifications:
                match notification:
                    case reflector.ListStarted():
                        listed = []
                    case reflector.Page():
                        listed += map(msgspec.json.decode, notification.items)
                    case reflector.ListFinished():
                        self._notice_all(listed)
                    case reflector.Changed(raw):
                        self._notice(msgspec.json.decode(raw))
                    case reflector.Deleted(raw):
                        self._others.pop(_namespace_of(msgspec.json.decode(raw)), None)
                if self._rivals():
                    return

    def _notice_all(self, documents: Iterable[Json]) -> None:
        found = {_namespace_of(document): document for document in documents}
        # A leader does not stop because its Lease was deleted, so it is waited out.
        kept = {*found, *self._rivals()}
        self._others = {
            namespace: lease for namespace, lease in self._others.items() if namespace in kept
        }
        for document in found.values():
            self._notice(document)
        if self._namespace in found and not self._own.held:
            # So that after a crash the Leases run out together, and not one after the other.
            self._own.notice(found[self._namespace])

    def _notice(self, document: Json) -> None:
        if (namespace := _namespace_of(document)) != self._namespace:
            if namespace not in self._others:
                self._others[namespace] = self._lease_in(namespace)
            self._others[namespace].notice(document)

    def _warn(self, message: str) -> None:
        if message != self._last_warning:
            _log.warning("%s", message)
        self._last_warning = message


LeaderElector = Lease | MultiLease


def _namespace_of(document: Json) -> str:
    return str(document["metadata"]["namespace"])
