"""One design made real: its objects, and how they stand now."""

from collections import Counter

from controller.kube.resources import BUDGETS, CLAIMS, NODES, PODS, REPLICA_SETS
from controller.simulation import names
from controller.simulation.documents import (
    annotations_of,
    dig,
    is_deleting,
    labels_of,
    merge,
    name_of,
)
from tests.scheduling.outcomes.design import HOST, ZONE
from tests.simulator.pods import DetailedPodDesign
from tests.testbed.waiting import eventually

ISLAND = "example.com/island"
RUNS_DAEMONS = "example.com/daemons"
PACE = {"boot_seconds": 0.5, "shutdown_seconds": 0.1}
SLOW = "slow"
SLOW_SECONDS = 900
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def is_untainted(node):
    return not dig(node, "spec.taints")


class Island:
    def __init__(self, design, cluster, witness):
        self.design = design
        self.name = design.name
        self.faults = []
        self.diary = []
        """Each change that the witness saw."""
        self.bought = Counter()
        self._cluster = cluster
        self._witness = witness
        self._workloads = {self.full(each.name): each for each in design.workloads}
        witness.islands[self.name] = self

    def full(self, name):
        return f"{self.name}-{name}"

    async def build(self):
        cluster, own = self._cluster, {ISLAND: self.name}
        for group in self.design.groups:
            await self._add_group(group)
        if cpu := self.design.daemon_cpu:
            where = own | {RUNS_DAEMONS: "yes"}
            await cluster.add_daemon_set(
                self.full("agent"),
                cpu=f"{cpu}m",
                labels=own,
                node_selector=where,
                priority_class="system-node-critical",
            )

        def nodes_are_ready():
            # The watch is asked, since polling the API server for every island would swamp it.
            ready = [node for node in self._witness.nodes_of(self.name) if is_untainted(node)]
            return len(ready) == len(self.machines()) == sum(g.size for g in self.design.groups)

        await eventually(nodes_are_ready)
        nodes = sorted(self.machines(), key=lambda n: self.design.groups.index(self.machines()[n]))
        for workload in self.design.workloads:
            if workload.on:
                await self._add(workload, [nodes[index] for index in workload.on])

    async def arrive(self, wave):
        for workload in self.design.workloads:
            if workload.arriving and workload.wave == wave:
                await self._add(workload, [])

    async def depart(self):
        for name, workload in self._workloads.items():
            if workload.leaves:
                await self._cluster.patch(REPLICA_SETS, name, spec={"replicas": 0})

    async def add_trial_nodes(self):
        """A fresh node of each group that may grow, less what its DaemonSet would take."""
        added = []
        for group in self.groups_that_may_grow():
            added.append(self.full(f"trial-{group.name}"))
            await self._cluster.add_node(
                added[-1],
                node_cpu=f"{group.cpu - self.design.daemon_cpu}m",
                zone=group.zone,
                labels={ISLAND: self.name},
            )
        return added

    async def remove_nodes(self, nodes):
        for node in nodes:
            await self._cluster.delete(NODES, node)

    def workload_of(self, pod):
        """None for the pod of a DaemonSet."""
        return self._workloads.get(labels_of(pod)["app"])

    def pods(self, workload=None):
        """Without those that are terminating, and those of the DaemonSet."""
        return [
            pod
            for pod in self._witness.pods_of(self.name)
            if not is_deleting(pod) and self.workload_of(pod)
            if workload in (None, self.workload_of(pod))
        ]

    def has_terminating_pods(self):
        return any(map(is_deleting, self._witness.pods_of(self.name)))

    def node_of(self, pod):
        """Where it is, or where the scheduler holds room for it."""
        claim = self._witness.claims.get((self._cluster.namespace, labels_of(pod)["app"]))
        held = annotations_of(claim).get(SELECTED_NODE) if claim else None
        return dig(pod, "spec.nodeName") or dig(pod, "status.nominatedNodeName") or held

    def waiting(self):
        """The pods that are owed a node and have none."""
        pods = (pod for pod in self.pods() if self.workload_of(pod).priority != "expendable")
        return [pod for pod in pods if not self.node_of(pod)]

    def workload_pods(self, node):
        return [self.workload_of(pod) for pod in self.pods() if self.node_of(pod) == node]

    def machines(self):
        """By name, which is also that of the node: the design of its group."""
        groups = {self.full(group.name): group for group in self.design.groups}
        found = self._witness.machines_of(self.name)
        return {name_of(each): groups[labels_of(each)[names.GROUP]] for each in found}

    def groups_that_may_grow(self):
        sizes = Counter(self.machines().values())
        return [group for group in self.design.groups if sizes[group] < group.maximum]

    async def _add_group(self, group):
        await self._cluster.add_group(
            self.full(group.name),
            replicas=group.size,
            wait=False,
            minimum=group.minimum,
            maximum=group.maximum,
            node_cpu=f"{group.cpu}m",
            zone=group.zone,
            labels={ISLAND: self.name, RUNS_DAEMONS: "yes", ZONE: group.zone},
            machine_labels={ISLAND: self.name},
            **PACE,
        )

    async def _add(self, workload, nodes):
        cluster, name = self._cluster, self.full(workload.name)
        if workload.slow_volume:
            size = {"requests": {"storage": "1Gi"}}
            claim = {"accessModes": ["ReadWriteOnce"], "storageClassName": SLOW, "resources": size}
            await cluster.create(CLAIMS, name, spec=claim)
        if workload.drain_order:
            await cluster.add_drain_rule(name, "Drain", workload.drain_order)
        design = DetailedPodDesign(name=name, **self._pod(workload))
        for index, node in enumerate(nodes):
            pod = merge(design.template(), {"spec": {"nodeName": node}})
            await cluster.create(PODS, f"{name}-{index}", **pod)
        if not workload.bare:
            # It adopts those pods. If it came before they were known, it would make its own.
            await eventually(lambda: len(self.pods(workload)) == len(nodes), "the first pods")
            spec = {"selector": design.selector(), "template": design.template()}
            await cluster.create(REPLICA_SETS, name, spec=spec | {"replicas": workload.replicas})
        if workload.budget is not None:
            await cluster.add_budget(name, max_unavailable=workload.budget)
        if workload.always_allow:
            await cluster.patch(BUDGETS, name, spec={"unhealthyPodEvictionPolicy": "AlwaysAllow"})

    def _pod(self, workload):
        def among(name):
            return {"labelSelector": {"matchLabels": {"app": self.full(name)}}}

        spec = {"terminationGracePeriodSeconds": SLOW_SECONDS}
        if workload.spread:
            rule = {"topologyKey": workload.spread, "maxSkew": 1, **among(workload.name)}
            rule["whenUnsatisfiable"] = "DoNotSchedule"
            rule["nodeTaintsPolicy"] = "Honor" if workload.honors_taints else "Ignore"
            spec["topologySpreadConstraints"] = [rule]
        if workload.near:
            terms = [{"topologyKey": HOST, **among(workload.near)}]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
            spec["affinity"] = {"podAffinity": required}
        return {
            "cpu": f"{workload.cpu}m",
            "labels": {ISLAND: self.name, **({names.DRAIN: "skip"} if workload.skipped else {})},
            "node_selector": {ISLAND: self.name},
            "priority_class": workload.priority,
            "tolerates": [""] * workload.tolerates_all,
            "one_per": workload.apart,
            "claims": [self.full(workload.name)] * workload.slow_volume,
            "start_seconds": SLOW_SECONDS * workload.never_ready,
            "stop_seconds": SLOW_SECONDS if workload.slow_to_stop else 0.5,
            "spec": spec,
        }
