"""Karpenter with its KWOK provider, which creates Nodes itself and needs no Cluster API."""

import json
import socket
from contextlib import asynccontextmanager
from itertools import cycle

from controller.kube.api import Query, Resource
from controller.kube.resources import NODES
from controller.simulation.documents import condition, is_true, with_conditions
from controller.simulation.reconciling import Model, running
from tests.testbed.cluster import running_cluster
from tests.testbed.control_plane import ControlPlane
from tests.testbed.definitions import definitions, read_manifests
from tests.testbed.process import Process, flags, free_port

POOLS = Resource("karpenter.sh", "v1", "NodePool", "nodepools", False)
CLASSES = Resource("karpenter.kwok.sh", "v1alpha1", "KWOKNodeClass", "kwoknodeclasses", False)
CLAIMS = Resource("karpenter.sh", "v1", "NodeClaim", "nodeclaims", False)
NOMINATION_SECONDS = 25
"""For 20 s after it has meant a pod for a node, Karpenter does not disrupt that node."""
_ON_DEMAND = {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}
_ZONE = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a"]}


class Karpenter:
    name = "Karpenter"
    platform = "its KWOK provider"
    billed = NODES

    def __init__(self, program, crds):
        if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
            raise SystemExit(
                f"Karpenter listens on every interface, and there is {others[0]}. Run it in a "
                "network namespace: unshare -n sh -c 'ip link set lo up && make bench ...'"
            )
        files = {path.name: path for path in sorted(crds.rglob("karpenter.*_*.yaml"))}
        for kind in (POOLS, CLASSES, CLAIMS):
            if (name := f"{kind.group}_{kind.plural}.yaml") not in files:
                raise SystemExit(f"{crds} has no {name}. Set KARPENTER_CRDS to Karpenter's source.")
        self._program = program
        self._definitions = [each for path in files.values() for each in read_manifests(path)]

    @asynccontextmanager
    async def running(self, folder, types):
        """Yields the cluster and the autoscaler's process."""
        kinds = definitions() + self._definitions
        async with (
            ControlPlane(folder / "plane", definitions=kinds) as plane,
            running_cluster(plane, plane) as cluster,
            running(NodeReadiness(cluster)),
        ):
            await cluster.create(CLASSES, "default")
            await cluster.create(POOLS, "default", spec=_pool())
            process = self._launch(folder, types, plane.kubeconfig)

            async def pool_is_ready():
                return is_true(await cluster.get(POOLS, "default"), "Ready")

            try:
                await process.until(pool_is_ready)
                yield cluster, process
            finally:
                process.kill()

    async def until_quiet(self, cluster, meter, seconds):
        """Having found nothing to do, Karpenter rests for five minutes or until something changes.

        A node that becomes a candidate meanwhile is no such change, but an edit to the pool is. So
        the quiet counts from an edit of the weight, which means nothing where there is one pool.
        """
        for weight in cycle((1, 2)):
            await meter.until_quiet(NOMINATION_SECONDS)
            await cluster.patch(POOLS, "default", spec={"weight": weight})
            if await meter.stays_quiet(seconds):
                return

    def _launch(self, folder, types, kubeconfig):
        catalog = folder / "instance-types.json"
        catalog.write_text(json.dumps([_instance_type(each) for each in types]))
        settings = flags(
            instance_types_file_path=catalog,
            disable_leader_election="true",
            metrics_port=free_port(),
            health_probe_port=free_port(),
        )
        env = {"KUBECONFIG": str(kubeconfig)}
        return Process([self._program, *settings], folder / "karpenter.log", env=env)


class NodeReadiness(Model):
    """All that the kubelet model lacks for these Nodes: it runs pods on any Node that is ready."""

    def __init__(self, cluster):
        super().__init__()
        self._clock = cluster.clock
        self._nodes = self.cache(cluster.workload, Query(NODES))
        self.queue(self._become_ready).follow(self._nodes)

    async def _become_ready(self, key):
        if (node := self._nodes.get(key)) and not is_true(node, "Ready"):
            ready = condition("Ready", True, "KubeletReady")
            conditions = with_conditions(node, self._clock.now(), ready)
            await self._nodes.patch(node, {"status": {"conditions": conditions}})


def _pool():
    node_class = {"group": CLASSES.group, "kind": CLASSES.kind, "name": "default"}
    # Unless told, consolidation asks for spot, and the provider panics for lack of an offering.
    return {
        "template": {"spec": {"nodeClassRef": node_class, "requirements": [_ON_DEMAND]}},
        "disruption": {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "5s"},
    }


def _instance_type(each):
    return {
        "name": each.name,
        "offerings": [
            {"Price": each.price, "Available": True, "Requirements": [_ON_DEMAND, _ZONE]}
        ],
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": str(each.cores), "memory": f"{each.gib}Gi"},
    }
