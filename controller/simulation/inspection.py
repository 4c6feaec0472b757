"""Looking at a cluster, embedded or real, and waiting for it."""

import asyncio
import inspect
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from msgspec.json import decode

from controller.kube.api import Api, Json, Query, Ref, Resource
from controller.kube.resources import NODES, PODS
from controller.model.clock import Clock
from controller.simulation import names
from controller.simulation.documents import (
    annotations_of,
    by_age,
    dig,
    is_deleting,
    is_true,
    name_of,
)
from controller.simulation.group_design import GroupDesign
from controller.simulation.kinds import MACHINE_SETS, MACHINES

_TRUTHY: Any = object()
_SHORTEST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 5


class Inspection:
    """Objects come as raw JSON, oldest first. Cluster API's are v1beta2."""

    def __init__(
        self, management: Api, workload: Api, clock: Clock, cluster: str, namespace: str
    ) -> None:
        self.management = management
        self.workload = workload
        self.clock = clock
        self.cluster = cluster
        self.namespace = namespace
        self.groups: dict[str, GroupDesign] = {}

    def ref(self, resource: Resource, name: str) -> Ref:
        return Ref(resource, self.namespace if resource.namespaced else None, name)

    def group_ref(self, group: str) -> Ref:
        return self.ref(self.groups[group].resource, group)

    def api_for(self, resource: Resource) -> Api:
        return self.management if resource.group.endswith("cluster.x-k8s.io") else self.workload

    async def get(self, resource: Resource, name: str) -> Json:
        return await self.api_for(resource).get(self.ref(resource, name))

    async def find(self, resource: Resource, labels: str = "") -> list[Json]:
        query = Query(resource, self.ref(resource, "").namespace, labels)
        return sorted(decode(await self.api_for(resource).list(query))["items"] or (), key=by_age)

    async def group(self, group: str) -> Json:
        return await self.management.get(self.group_ref(group))

    async def replicas(self, group: str) -> int:
        return int((await self.group(group))["spec"]["replicas"])

    async def machine_sets(self, group: str) -> list[Json]:
        return await self.find(MACHINE_SETS, f"{names.DEPLOYMENT_NAME}={group}")

    async def machines(self, group: str) -> list[Json]:
        """Those being deleted too. A Machine and its Node have the same name."""
        return await self.find(MACHINES, f"{names.GROUP}={group}")

    async def machine_names(self, group: str) -> list[str]:
        return [name_of(machine) for machine in await self.machines(group)]

    async def nodes(self, group: str = "") -> list[Json]:
        nodes = await self.find(NODES)
        return [node for node in nodes if group in ("", annotations_of(node).get(names.GROUP))]

    async def node_names(self, group: str = "") -> list[str]:
        return [name_of(node) for node in await self.nodes(group)]

    async def taint_keys(self, node: str) -> list[str]:
        return [taint["key"] for taint in dig(await self.get(NODES, node), "spec.taints", ())]

    async def pods(self, workload: str = "") -> list[Json]:
        """Without those being deleted."""
        pods = await self.find(PODS, f"app={workload}" if workload else "")
        return [pod for pod in pods if not is_deleting(pod)]

    async def pending_pods(self, workload: str = "") -> list[Json]:
        return [pod for pod in await self.pods(workload) if not dig(pod, "spec.nodeName")]

    async def running_pods(self, workload: str = "") -> list[Json]:
        return [pod for pod in await self.pods(workload) if dig(pod, "status.phase") == "Running"]

    async def until(
        self,
        condition: Callable[[], Any],
        *,
        equals: Any = _TRUTHY,
        within: timedelta | float = timedelta(minutes=10),
    ) -> Any:
        """Wait until a function, asynchronous or not, gives something true or a certain value."""
        limit = within.total_seconds() if isinstance(within, timedelta) else within
        started = self.clock.monotonic()
        while True:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
            if value if equals is _TRUTHY else value == equals:
                return value
            waited = self.clock.monotonic() - started
            if waited >= limit:
                wanted = "something true" if equals is _TRUTHY else repr(equals)
                raise TimeoutError(f"Waited {limit:g} s for {wanted}, and last got {value!r}.")
            await asyncio.sleep(
                min(max(waited / 20, _SHORTEST_POLL_SECONDS), _LONGEST_POLL_SECONDS)
            )

    async def until_nodes(self, group: str, count: int, **limits: Any) -> None:
        """Until the group has this many Nodes, all of them ready."""

        async def readiness() -> list[bool]:
            return [is_true(node, "Ready") for node in await self.nodes(group)]

        await self.until(readiness, equals=[True] * count, **limits)

    async def until_running(self, workload: str, count: int, **limits: Any) -> None:
        async def running() -> int:
            return len(await self.running_pods(workload))

        await self.until(running, equals=count, **limits)
