"""Reading and editing a cluster, as its operator would with kubectl."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

from msgspec.json import decode

from controller.kube import resources
from controller.kube.api import Api, Conflict, Json, Query, Ref, Resource
from controller.model.clock import Clock
from controller.simulation import kinds, names
from controller.simulation.documents import (
    annotations_of,
    by_age,
    controller_of,
    dig,
    is_deleting,
    is_true,
    merge,
    name_of,
    nest,
    replacing,
    type_meta,
)
from controller.simulation.group_design import GroupDesign, reference_to
from controller.simulation.pod_design import PodDesign
from controller.simulation.provider import BootFault

_TRUTHY: Any = object()
_SHORTEST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 5


class ClusterClient:
    """One Cluster and its workloads. It goes through `Api`, so the cluster may be a real one.

    Objects come as raw JSON, oldest first, and Cluster API's are v1beta2. `options` are the
    fields of the design that a method names.
    """

    _pod_design = PodDesign
    _group_design = GroupDesign
    _group_defaults: Mapping[str, Any] = {"boot_seconds": 60, "shutdown_seconds": 10.0}

    def __init__(
        self, management: Api, workload: Api, clock: Clock, cluster: str, namespace: str
    ) -> None:
        self.management = management
        self.workload = workload
        self.clock = clock
        self.cluster = cluster
        self.namespace = namespace
        self.groups: dict[str, GroupDesign] = {}
        self._workloads: dict[str, Resource] = {}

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

    async def machines(self, group: str) -> list[Json]:
        """Those being deleted too. A Machine and its Node have the same name."""
        return await self.find(kinds.MACHINES, f"{names.GROUP}={group}")

    async def machine_names(self, group: str) -> list[str]:
        return [name_of(machine) for machine in await self.machines(group)]

    async def nodes(self, group: str = "") -> list[Json]:
        nodes = await self.find(resources.NODES)
        return [node for node in nodes if group in ("", annotations_of(node).get(names.GROUP))]

    async def node_names(self, group: str = "") -> list[str]:
        return [name_of(node) for node in await self.nodes(group)]

    async def pods(self, workload: str = "") -> list[Json]:
        """Without those being deleted."""
        pods = await self.find(resources.PODS, f"app={workload}" if workload else "")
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

    async def create(self, resource: Resource, name: str, /, **fields: Any) -> Json:
        """Create any object from its top-level fields, such as `spec`."""
        identity = {"name": name, "namespace": self.ref(resource, name).namespace}
        body = merge(merge(type_meta(resource), fields), {"metadata": identity})
        return await self.api_for(resource).create(resource, body)

    async def patch(self, resource: Resource, name: str, /, **fields: Any) -> None:
        """Merge top-level fields into any object, `status` included."""
        api, ref = self.api_for(resource), self.ref(resource, name)
        status = fields.pop("status", None)
        if fields:
            await api.patch(ref, fields)
        if status:
            await api.patch(ref, {"status": status}, subresource="status")

    async def annotate(self, resource: Resource, name: str, key: str, value: str | None) -> None:
        await self.patch(resource, name, metadata={"annotations": {key: value}})

    async def delete(self, resource: Resource, name: str) -> None:
        await self.api_for(resource).delete(self.ref(resource, name))

    async def add_cluster(self) -> None:
        """Comes before any group."""
        for api in (self.management, self.workload):
            with suppress(Conflict):
                await api.create(
                    resources.NAMESPACES,
                    type_meta(resources.NAMESPACES) | nest("metadata.name", self.namespace),
                )
        name, labelled = self.cluster, {"labels": {names.CLUSTER_NAME: self.cluster}}
        endpoint = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 6443}}
        await self.create(kinds.INFRA_CLUSTERS, name, metadata=labelled, spec=endpoint)
        await self.create(
            kinds.CONTROL_PLANES, name, metadata=labelled, spec={"version": "v1.34.0"}
        )
        status = {
            "version": "v1.34.0",
            "externalManagedControlPlane": True,
            "initialization": {"controlPlaneInitialized": True},
        }
        await self.patch(kinds.CONTROL_PLANES, name, status=status)
        parts = {
            "infrastructureRef": reference_to(kinds.INFRA_CLUSTERS, name),
            "controlPlaneRef": reference_to(kinds.CONTROL_PLANES, name),
        }
        await self.create(kinds.CLUSTERS, name, spec=parts)

    async def add_group(
        self, name: str, *, replicas: int = 0, wait: bool = True, **options: Any
    ) -> list[str]:
        """See `GroupDesign`. Waits for the nodes and returns their names, unless none can come."""
        given: Json = {**self._group_defaults, **options}
        design = self._group_design(
            name=name, cluster=self.cluster, namespace=self.namespace, **given
        )
        self.groups[name] = design
        await self._add_infrastructure(design)
        await self.create(
            design.resource, name, **merge(design.group(), nest("spec.replicas", replicas))
        )
        if not (wait and replicas) or design.fault:
            return []

        async def ready() -> int:
            return int(dig(await self.group(name), "status.readyReplicas", 0))

        patience = 600 + design.boot_seconds + design.not_ready_seconds
        await self.until_nodes(name, replicas, within=patience)
        await self.until(ready, equals=replicas)
        return sorted(await self.node_names(name))

    async def _add_infrastructure(self, design: GroupDesign) -> None:
        await self.create(design.infra_resource, design.infra_name, **design.infrastructure())
        await self._publish_capacity(design)

    async def _publish_capacity(self, design: GroupDesign) -> None:
        if design.declares == "template" and design.infra_resource != kinds.INFRA_POOLS:
            await self.patch(design.infra_resource, design.infra_name, status=design.published())

    async def scale_group(self, group: str, replicas: int) -> None:
        await self.patch(self.groups[group].resource, group, spec={"replicas": replicas})

    async def change_group(self, group: str, **options: Any) -> None:
        """Edit the group and its infrastructure template in place, without a new revision."""
        old = self.groups[group]
        new = self.groups[group] = replace(old, **options)
        infrastructure = replacing(old.infrastructure(), new.infrastructure())
        await self.patch(new.infra_resource, new.infra_name, **infrastructure)
        await self._publish_capacity(new)
        await self.patch(new.resource, group, **replacing(old.group(), new.group()))

    async def start_rollout(self, group: str, **options: Any) -> None:
        """Point the group at a new infrastructure template, which differs by these options."""
        old = self.groups[group]
        new = self.groups[group] = replace(old, revision=old.revision + 1, **options)
        await self._add_infrastructure(new)
        await self.patch(new.resource, group, **replacing(old.group(), new.group()))

    async def break_group(self, group: str, fault: BootFault, message: str | None = None) -> None:
        """Machines created from now on have this fault."""
        await self.change_group(group, fault=fault, fault_message=message)

    async def repair_group(self, group: str) -> None:
        """The Machines that are stuck boot if their provider retries, and so will new ones."""
        await self.change_group(group, fault=None)
        for instance in await self.find(kinds.INFRA_MACHINES):
            spec = instance["spec"]
            if spec.get("fault") and spec["node"]["annotations"][names.GROUP] == group:
                await self.patch(kinds.INFRA_MACHINES, name_of(instance), spec={"fault": None})

    async def reclaim(self, node: str) -> None:
        """The cloud takes the instance away and deletes its Node. The Machine stays."""
        await self.patch(kinds.INFRA_MACHINES, node, spec={"reclaimed": True})
        await self.delete(resources.NODES, node)

    async def hook(
        self, machine: str, stage: Literal["pre-drain", "pre-terminate"], *, held: bool = True
    ) -> None:
        """Set or release a deletion hook that belongs to someone else."""
        prefix = names.PRE_DRAIN_HOOK if stage == "pre-drain" else names.PRE_TERMINATE_HOOK
        await self.annotate(kinds.MACHINES, machine, f"{prefix}/backup", "" if held else None)

    async def cordon(self, node: str, *, cordoned: bool = True) -> None:
        await self.patch(resources.NODES, node, spec={"unschedulable": cordoned or None})

    async def add_workload(
        self, name: str, *, replicas: int = 1, on: Sequence[str] = (), **options: Any
    ) -> None:
        """A Deployment; see `PodDesign`.

        With `on`, a ReplicaSet that starts with one pod on each node named, and is free to
        replace them anywhere.
        """
        design = self._pod_design(name=name, **options)
        for number, node in enumerate(on):
            pod = merge(design.template(), nest("spec.nodeName", node))
            await self.create(resources.PODS, f"{name}-{number}", **pod)
        spec = {"selector": design.selector(), "template": design.template()}
        resource = self._workloads[name] = resources.REPLICA_SETS if on else resources.DEPLOYMENTS
        await self.create(resource, name, spec=spec | {"replicas": max(replicas, len(on))})

        async def are_adopted() -> bool:
            return all(map(controller_of, await self.pods(name)))

        if on:
            await self.until(are_adopted)

    async def scale_workload(self, name: str, replicas: int) -> None:
        await self.patch(self._workloads[name], name, spec={"replicas": replicas})

    async def add_daemon_set(self, name: str, **options: Any) -> None:
        """See `PodDesign`."""
        design = self._pod_design(name=name, **options)
        spec = {"selector": design.selector(), "template": design.template()}
        await self.create(resources.DAEMON_SETS, name, spec=spec)
