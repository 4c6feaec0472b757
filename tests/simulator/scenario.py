"""Setting up situations in a cluster. It goes through `Api`, so the cluster may be a real one."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal

from controller.kube.api import Conflict, Json
from controller.kube.resources import (
    BUDGETS,
    CLAIMS,
    DEVICE_CLASSES,
    NODES,
    PODS,
    VOLUMES,
)
from controller.simulation import kinds, names
from controller.simulation.cluster_client import ClusterClient
from controller.simulation.documents import (
    dig,
    merge,
    nest,
    with_conditions,
)
from controller.simulation.group_design import parse_taint
from controller.simulation.kubelet import node_document
from controller.simulation.provider import BootFault
from tests.simulator.cluster_api.names import TOPOLOGY_NAME, TOPOLOGY_OWNED
from tests.simulator.groups import DetailedGroupDesign, NodeDesign
from tests.simulator.pods import DetailedPodDesign

Pause = Literal["annotation", "spec", "cluster"]


class Scenario(ClusterClient):
    """Adds what only tests ask of a cluster."""

    _pod_design = DetailedPodDesign
    _group_design = DetailedGroupDesign

    def __init__(
        self, management, workload, clock, *, cluster="demo", namespace="default", boot_seconds=60
    ):
        super().__init__(management, workload, clock, cluster, namespace)
        self._group_defaults = {"boot_seconds": boot_seconds, "shutdown_seconds": boot_seconds / 6}

    async def replicas(self, group: str) -> int:
        return int((await self.group(group))["spec"]["replicas"])

    async def machine_sets(self, group: str) -> list[Json]:
        return await self.find(kinds.MACHINE_SETS, f"{names.DEPLOYMENT_NAME}={group}")

    async def taint_keys(self, node: str) -> list[str]:
        return [taint["key"] for taint in dig(await self.get(NODES, node), "spec.taints", ())]

    async def break_machine(self, machine: str, fault: BootFault) -> None:
        """One that has no instance yet."""
        await self.patch(kinds.INFRA_MACHINES, machine, spec={"fault": fault})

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
        labels = {TOPOLOGY_OWNED: "", TOPOLOGY_NAME: group}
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

    async def add_node(self, name: str, **options: Any) -> None:
        """A Node that belongs to no Machine. See `NodeDesign`."""
        document = node_document(name, NodeDesign(**options).for_kubelet(), self.clock)
        await self.create(NODES, name, **document)

    async def set_node_ready(self, node: str, ready: bool | None) -> None:
        """None makes it unreachable: its kubelet no longer even finishes deletions."""
        update = {"type": "Ready", "status": "Unknown" if ready is None else str(ready)}
        conditions = with_conditions(await self.get(NODES, node), self.clock.now(), update)
        await self.patch(NODES, node, status={"conditions": conditions})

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

    async def add_pod(self, name: str, *, on: str | None = None, **options: Any) -> None:
        """A pod without an owner; see `DetailedPodDesign`."""
        pod = merge(DetailedPodDesign(name=name, **options).template(), nest("spec.nodeName", on))
        await self.create(PODS, name, **pod)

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
