"""Setting up situations in a cluster. It goes through `Api`, so the cluster may be a real one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from controller.kube.api import Api, Conflict, Json, Resource
from controller.kube.resources import (
    BUDGETS,
    CLAIMS,
    DAEMON_SETS,
    DEPLOYMENTS,
    DEVICE_CLASSES,
    NAMESPACES,
    NODES,
    PODS,
    REPLICA_SETS,
    VOLUMES,
)
from controller.model.clock import Clock
from controller.simulation import kinds, names
from controller.simulation.documents import (
    controller_of,
    dig,
    merge,
    name_of,
    nest,
    replacing,
    with_conditions,
)
from controller.simulation.group_design import GroupDesign, NodeDesign, parse_taint, reference_to
from controller.simulation.inspection import Inspection
from controller.simulation.kubelet import node_document
from controller.simulation.pod_design import PodDesign
from controller.simulation.provider import BootFault

Pause = Literal["annotation", "spec", "cluster"]


class Scenario(Inspection):
    """One Cluster and its workloads. `options` are the fields of the design that a method names."""

    def __init__(
        self,
        management: Api,
        workload: Api,
        clock: Clock,
        *,
        cluster: str = "demo",
        namespace: str = "default",
        boot_seconds: float = 60,
    ) -> None:
        super().__init__(management, workload, clock, cluster, namespace)
        self._pace = {"boot_seconds": boot_seconds, "shutdown_seconds": boot_seconds / 6}
        self._workloads: dict[str, Resource] = {}

    async def create(self, resource: Resource, name: str, /, **fields: Any) -> Json:
        """Create any object from its top-level fields, such as `spec`."""
        identity = {"name": name, "namespace": self.ref(resource, name).namespace}
        kind = {"apiVersion": resource.api_version, "kind": resource.kind}
        body = merge(merge(kind, fields), {"metadata": identity})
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
                namespace = {"apiVersion": "v1", "kind": "Namespace"}
                await api.create(NAMESPACES, namespace | nest("metadata.name", self.namespace))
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
        given: Json = self._pace | options
        design = GroupDesign(name=name, cluster=self.cluster, namespace=self.namespace, **given)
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

    async def break_machine(self, machine: str, fault: BootFault) -> None:
        """One that has no instance yet."""
        await self.patch(kinds.INFRA_MACHINES, machine, spec={"fault": fault})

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
        await self.delete(NODES, node)

    async def pause(self, group: str, how: Pause = "annotation", *, paused: bool = True) -> None:
        resource = self.groups[group].resource
        if how == "annotation":
            await self.annotate(resource, group, names.PAUSED, "" if paused else None)
        elif how == "spec":
            await self.patch(resource, group, spec={"paused": paused})
        else:
            await self.patch(kinds.CLUSTERS, self.cluster, spec={"paused": paused})

    async def upgrade_control_plane(self, *, finished: bool = False) -> None:
        """Until it is finished, a preflight check holds back every new Machine."""
        status = {"version": "v1.34.1" if finished else "v1.34.0"}
        await self.patch(
            kinds.CONTROL_PLANES, self.cluster, spec={"version": "v1.34.1"}, status=status
        )

    async def pin_in_topology(self, group: str, replicas: int | None) -> None:
        """Put the group under a ClusterClass, which enforces any replicas it is given."""
        labels = {names.TOPOLOGY_OWNED: "", names.TOPOLOGY_NAME: group}
        await self.patch(kinds.MACHINE_DEPLOYMENTS, group, metadata={"labels": labels})
        path = "spec.topology.workers.machineDeployments"
        entries = dig(await self.get(kinds.CLUSTERS, self.cluster), path, [])
        ours = merge({"class": "worker", "name": group}, {"replicas": replicas})
        workers = {"machineDeployments": [*(e for e in entries if e["name"] != group), ours]}
        topology = {"classRef": {"name": "simulated"}, "version": "v1.34.0", "workers": workers}
        await self.patch(kinds.CLUSTERS, self.cluster, spec={"topology": topology})

    async def add_health_check(
        self, group: str, *, startup_seconds: int = 600, unready_seconds: int = 300
    ) -> None:
        unready = [
            {"type": "Ready", "status": status, "timeoutSeconds": unready_seconds}
            for status in ("False", "Unknown")
        ]
        checks = {"nodeStartupTimeoutSeconds": startup_seconds, "unhealthyNodeConditions": unready}
        selector = {"matchLabels": {names.GROUP: group}}
        spec = {"clusterName": self.cluster, "selector": selector, "checks": checks}
        await self.create(kinds.HEALTH_CHECKS, group, spec=spec)

    async def add_drain_rule(self, workload: str, behavior: str, order: int | None = None) -> None:
        pods = [{"selector": {"matchLabels": {"app": workload}}}]
        spec = {"drain": {"behavior": behavior, "order": order}, "pods": pods}
        await self.create(kinds.DRAIN_RULES, workload, spec=spec)

    async def mark(self, machine: str) -> None:
        await self.annotate(kinds.MACHINES, machine, names.DELETE_MACHINE, "yes")

    async def hook(
        self, machine: str, stage: Literal["pre-drain", "pre-terminate"], *, held: bool = True
    ) -> None:
        """Set or release a deletion hook that belongs to someone else."""
        prefix = names.PRE_DRAIN_HOOK if stage == "pre-drain" else names.PRE_TERMINATE_HOOK
        await self.annotate(kinds.MACHINES, machine, f"{prefix}/backup", "" if held else None)

    async def add_node(self, name: str, **options: Any) -> None:
        """A Node that belongs to no Machine. See `NodeDesign`."""
        document = node_document(name, NodeDesign(**options).for_kubelet(), self.clock)
        await self.create(NODES, name, **document)

    async def set_node_ready(self, node: str, ready: bool | None) -> None:
        """None makes it unreachable: its kubelet no longer even finishes deletions."""
        update = {"type": "Ready", "status": "Unknown" if ready is None else str(ready)}
        conditions = with_conditions(await self.get(NODES, node), self.clock.now(), update)
        await self.patch(NODES, node, status={"conditions": conditions})

    async def cordon(self, node: str, *, cordoned: bool = True) -> None:
        await self.patch(NODES, node, spec={"unschedulable": cordoned or None})

    async def taint(self, node: str, taint: str) -> None:
        await self._edit_taints(node, lambda taints: [*taints, parse_taint(taint)])

    async def untaint(self, node: str, key: str) -> None:
        await self._edit_taints(node, lambda taints: [t for t in taints if t["key"] != key])

    async def _edit_taints(self, name: str, edit: Callable[[list[Json]], list[Json]]) -> None:
        while True:
            node = await self.get(NODES, name)
            seen = {"resourceVersion": node["metadata"]["resourceVersion"]}
            taints = edit(dig(node, "spec.taints", [])) or None
            with suppress(Conflict):
                return await self.patch(NODES, name, metadata=seen, spec={"taints": taints})

    async def add_workload(
        self, name: str, *, replicas: int = 1, on: Sequence[str] = (), **options: Any
    ) -> None:
        """A Deployment; see `PodDesign`.

        With `on`, a ReplicaSet that starts with one pod on each node named, and is free to
        replace them anywhere.
        """
        design = PodDesign(name=name, **options)
        for number, node in enumerate(on):
            pod = merge(design.template(), nest("spec.nodeName", node))
            await self.create(PODS, f"{name}-{number}", **pod)
        spec = {"selector": design.selector(), "template": design.template()}
        resource = self._workloads[name] = REPLICA_SETS if on else DEPLOYMENTS
        await self.create(resource, name, spec=spec | {"replicas": max(replicas, len(on))})

        async def are_adopted() -> bool:
            return all(map(controller_of, await self.pods(name)))

        if on:
            await self.until(are_adopted)

    async def scale_workload(self, name: str, replicas: int) -> None:
        await self.patch(self._workloads[name], name, spec={"replicas": replicas})

    async def add_pod(self, name: str, *, on: str | None = None, **options: Any) -> None:
        """A pod without an owner; see `PodDesign`."""
        pod = merge(PodDesign(name=name, **options).template(), nest("spec.nodeName", on))
        await self.create(PODS, name, **pod)

    async def add_daemon_set(self, name: str, **options: Any) -> None:
        """See `PodDesign`."""
        design = PodDesign(name=name, **options)
        spec = {"selector": design.selector(), "template": design.template()}
        await self.create(DAEMON_SETS, name, spec=spec)

    async def add_budget(
        self,
        workload: str,
        *,
        name: str = "",
        min_available: int | str | None = None,
        max_unavailable: int | str | None = None,
    ) -> None:
        limits = {"minAvailable": min_available, "maxUnavailable": max_unavailable}
        spec = {"selector": {"matchLabels": {"app": workload}}, **limits}
        await self.create(BUDGETS, name or workload, spec=spec)

    async def add_device_class(self, driver: str, resource: str = "nvidia.com/gpu") -> None:
        """Lets pods ask for the GPUs of a `gpu_driver` as this extended resource."""
        rule = f"device.driver == '{driver}' && device.attributes['{driver}'].type == 'gpu'"
        spec = {"selectors": [{"cel": {"expression": rule}}], "extendedResourceName": resource}
        await self.create(DEVICE_CLASSES, driver, spec=spec)

    async def add_volume(
        self,
        name: str,
        *,
        driver: str = "disk.csi.example",
        topology: Mapping[str, str] | None = None,
    ) -> None:
        """A volume and a claim of the same name, bound; it attaches to nodes with these labels."""
        size = {"storage": "1Gi"}
        common = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        needs = [{"key": k, "operator": "In", "values": [v]} for k, v in (topology or {}).items()]
        affinity = nest("required.nodeSelectorTerms", [{"matchExpressions": needs}])
        volume = {
            "capacity": size,
            "csi": {"driver": driver, "volumeHandle": name},
            "nodeAffinity": affinity if needs else None,
        }
        await self.create(VOLUMES, name, spec=common | volume)
        claim = {"volumeName": name, "resources": {"requests": size}}
        bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        created = await self.create(CLAIMS, name, metadata=bound, spec=common | claim)
        # Without the UID, Kubernetes takes the volume to be another claim's and this one for lost.
        owner = {"namespace": self.namespace, "name": name, "uid": created["metadata"]["uid"]}
        await self.patch(VOLUMES, name, spec={"claimRef": owner}, status={"phase": "Bound"})
        await self.patch(CLAIMS, name, status={"phase": "Bound"})
