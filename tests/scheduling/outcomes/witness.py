"""Watches every island through the API, and plays the slow parts of its surroundings."""

from contextlib import suppress

from controller.kube.api import Conflict, Query
from controller.kube.resources import CLAIMS, NODES, PODS, VOLUMES
from controller.simulation.documents import (
    annotations_of,
    dig,
    is_deleting,
    is_true,
    key_of,
    labels_of,
    name_of,
)
from controller.simulation.kinds import MACHINES
from controller.simulation.reconciling import Model
from tests.scheduling.outcomes import oracle
from tests.scheduling.outcomes.island import ISLAND, SELECTED_NODE, SLOW


class Witness(Model):
    """Volumes do not come, and slow pods do not stop, until `release`."""

    def __init__(self, cluster):
        super().__init__()
        self._cluster = cluster
        self._is_released = False
        self.islands = {}
        self.is_shrinking = False
        self.pods, self.nodes, self.claims = (
            self.cache(cluster.workload, Query(each)) for each in (PODS, NODES, CLAIMS)
        )
        self.machines = self.cache(cluster.management, Query(MACHINES))
        self.pods_of, self.nodes_of, self.machines_of = (
            cache.index(lambda found: [labels_of(found).get(ISLAND)])
            for cache in (self.pods, self.nodes, self.machines)
        )
        self._record(self.pods, _pod_state)
        self._record(self.nodes, _node_state)
        self._record(self.machines, lambda found: f"Machine, deleting={is_deleting(found)}")
        self.pods.listeners.append(self._judge_pod)
        pods_on = self.pods.index(lambda pod: [dig(pod, "spec.nodeName")])
        self._endings, self._volumes = self.queue(self._end_pod), self.queue(self._provision)
        self._endings.follow(self.pods)
        self._endings.follow(
            self.nodes, lambda node: map(key_of, pods_on(name_of(node))), part=name_of
        )
        self._volumes.follow(self.claims)

    def release(self):
        self._is_released = True
        for queue, cache in ((self._endings, self.pods), (self._volumes, self.claims)):
            for key in cache.objects:
                queue.add(key)

    def _island_of(self, found):
        return self.islands.get(labels_of(found).get(ISLAND))

    def _record(self, cache, state):
        def note(before, after):
            now = state(after) if after else f"{cache.resource.kind} gone"
            if (island := self._island_of(after or before)) and now != (before and state(before)):
                island.diary.append(f"{name_of(after or before)}: {now}")

        cache.listeners.append(note)

    def _judge_pod(self, before, after):
        island = self._island_of(after or before)
        if not (self.is_shrinking and island and island.workload_of(after or before)):
            return
        node = dig(after, "spec.nodeName")
        if node and not dig(before, "spec.nodeName"):
            machine = self.machines.get((self._cluster.namespace, node))
            island.faults += oracle.of_binding(after, machine)
        if before and not is_deleting(before) and (after is None or is_deleting(after)):
            island.faults += oracle.of_disruption(island, before)

    async def _end_pod(self, key):
        """Kubernetes itself takes a minute to collect the pods of a node that is gone."""
        pod = self.pods.get(key)
        if not (node := dig(pod, "spec.nodeName")):
            return
        workload = (island := self._island_of(pod)) and island.workload_of(pod)
        is_due = self._is_released and is_deleting(pod) and workload and workload.slow_to_stop
        # The watch of nodes may merely be behind.
        is_orphan = not self.nodes.get(("", node)) and node not in await self._cluster.node_names()
        if is_due or is_orphan:
            await self.pods.delete(pod, grace_seconds=0)

    async def _provision(self, key):
        claim = self.claims.get(key)
        if self._is_released and claim and SELECTED_NODE in annotations_of(claim):
            spec = {
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "1Gi"},
                "storageClassName": SLOW,
                "csi": {"driver": "disk.csi.example", "volumeHandle": key[1]},
                "claimRef": {"namespace": key[0], "name": key[1], "uid": claim["metadata"]["uid"]},
            }
            with suppress(Conflict):
                await self._cluster.create(VOLUMES, key[1], spec=spec)


def _pod_state(pod):
    place = dig(pod, "spec.nodeName") or f"pending {dig(pod, 'status.nominatedNodeName', '')}"
    return f"{place}{', terminating' if is_deleting(pod) else ', ready' * is_true(pod, 'Ready')}"


def _node_state(node):
    return f"Node, taints={[taint['key'] for taint in dig(node, 'spec.taints', ())]}"
