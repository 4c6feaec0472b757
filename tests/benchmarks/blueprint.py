"""The cluster that every benchmark uses: groups of 100 nodes, and 30 pods on each node."""

from dataclasses import dataclass
from functools import cached_property

from controller.kube import resources
from controller.simulation import kinds
from tests.benchmarks import manifests as m
from tests.simulator.groups import DetailedGroupDesign

NODES_PER_GROUP = 100
DAEMONS = ("network-agent", "log-shipper")
DAEMON_CPU_MILLIS, DAEMON_MEMORY_MIB = 100, 128
GUESTS_PER_NODE = 30 - len(DAEMONS)
REPLICAS = 50
NAMESPACES = 20
MACHINE_TYPES = ((32, 128), (16, 64), (16, 32), (16, 128), (32, 64))
"""Cores and GiB. Groups take them in turn, and the three zones too."""


def team(number):
    return f"team-{number % NAMESPACES}"


def rules_for(app, number):
    """Every other workload has a rule: zone spread and hostname anti-affinity in turn."""
    return (m.zone_spread(app), {}, m.one_per_host(app), {})[number % 4]


def controller(resource, name, namespace, labels, spec, replicas=None):
    template = {"metadata": {"labels": labels}, "spec": spec}
    fields = {"selector": {"matchLabels": labels}, "template": template}
    counted = {} if replicas is None else {"replicas": replicas}
    return m.document(resource, name, namespace, spec=fields | counted)


def replica_set(app, namespace, spec, replicas, revision=0):
    labels = {"app": app, "pod-template-hash": m.digest(f"{app}/{revision}")[:10]}
    name = f"{app}-{labels['pod-template-hash']}"
    return controller(resources.REPLICA_SETS, name, namespace, labels, spec, replicas)


def pod_of(owner, index, node, labels=()):
    # Multiplying by an odd number scatters the suffixes, and gives none twice.
    name = f"{owner['metadata']['name']}-{index * 0x9E377 % 16**5:05x}"
    return m.pod(resources.PODS, name, owner, node, labels)


@dataclass(frozen=True)
class Blueprint:
    nodes: int
    load: float = 0.85
    """The share of each node's cores that its pods request."""
    rules: bool = False
    own_labels: bool = False
    """Half of the pods belong to StatefulSets, and each of the others to a Job of its own."""
    host_ports: bool = False
    """One pod on each node has a host port, the same everywhere, and so fits on no other."""

    @cached_property
    def groups(self) -> list[DetailedGroupDesign]:
        return [self._group(number) for number in range(self.nodes // NODES_PER_GROUP)]

    def objects(self):
        """Pairs of a resource and a document."""
        yield from ((resources.NAMESPACES, each) for each in self._namespaces())
        yield kinds.CLUSTERS, m.cluster()
        daemon_sets = [self._daemon_set(name) for name in DAEMONS]
        yield from ((resources.DAEMON_SETS, each) for each in daemon_sets)
        for number, design in enumerate(self.groups):
            yield from self._machines(design)
            for index, name in enumerate(self.node_names(design), number * NODES_PER_GROUP):
                yield from ((resources.PODS, pod_of(each, index, name)) for each in daemon_sets)
            yield from self._workloads(number, design)

    def node_names(self, design):
        return [f"{design.name}-x7k2p-{index:05}" for index in range(NODES_PER_GROUP)]

    def _group(self, number):
        cores, gib = MACHINE_TYPES[number % len(MACHINE_TYPES)]
        return DetailedGroupDesign(
            name=f"workers-{number}",
            cluster=m.CLUSTER,
            namespace=m.NAMESPACE,
            boot_seconds=0,
            shutdown_seconds=0,
            node_cpu=str(cores),
            node_memory=f"{gib}Gi",
            zone=f"zone-{'abc'[number % 3]}",
            maximum=10 * NODES_PER_GROUP,
        )

    def _namespaces(self):
        active = {"spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}}
        return [m.document(resources.NAMESPACES, team(n), **active) for n in range(NAMESPACES)]

    def _daemon_set(self, name):
        spec = m.pod_spec(name, DAEMON_CPU_MILLIS, DAEMON_MEMORY_MIB, {})
        return controller(resources.DAEMON_SETS, name, "kube-system", {"app": name}, spec)

    def _machines(self, design):
        deployment = m.deployment(design, NODES_PER_GROUP)
        machine_set = m.machine_set(deployment)
        yield kinds.INFRA_TEMPLATES, m.template(design)
        yield kinds.MACHINE_DEPLOYMENTS, deployment
        yield kinds.MACHINE_SETS, machine_set
        for name in self.node_names(design):
            yield kinds.MACHINES, m.machine(name, machine_set)
            yield resources.NODES, m.node(resources.NODES, name, design)

    def _workloads(self, group_number, design):
        nodes, count = self.node_names(design), NODES_PER_GROUP * GUESTS_PER_NODE // REPLICAS
        cpu_millis = int(int(design.node_cpu) * 1000 * self.load / GUESTS_PER_NODE)
        for number in range(group_number * count, (group_number + 1) * count):
            app = f"service-{number}"
            rules = rules_for(app, number) if self.rules else {}
            spec = m.pod_spec(app, cpu_millis, 256, rules)
            if self.host_ports and number % count < NODES_PER_GROUP // REPLICAS:
                spec["containers"][0]["ports"][0]["hostPort"] = 8080
            homes = [nodes[(number * REPLICAS + index) % len(nodes)] for index in range(REPLICAS)]
            if not self.own_labels:
                yield from _deployed(app, team(number), spec, homes)
            else:
                yield from (_stateful if number % 2 else _jobs)(app, team(number), spec, homes)


def _deployed(app, namespace, spec, homes):
    owner = replica_set(app, namespace, spec, len(homes))
    yield resources.REPLICA_SETS, owner
    yield from ((resources.PODS, pod_of(owner, index, node)) for index, node in enumerate(homes))


def _stateful(app, namespace, spec, homes):
    owner = controller(resources.STATEFUL_SETS, app, namespace, {"app": app}, spec, len(homes))
    yield resources.STATEFUL_SETS, owner
    for index, node in enumerate(homes):
        name = f"{app}-{index}"
        labels = {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(index),
        }
        yield resources.PODS, m.pod(resources.PODS, name, owner, node, labels)


def _jobs(app, namespace, spec, homes):
    for index, node in enumerate(homes):
        name = f"{app}-run-{index}"
        labels = {
            "app": app,
            "batch.kubernetes.io/job-name": name,
            "batch.kubernetes.io/controller-uid": m.uid(name),
        }
        owner = controller(resources.JOBS, name, namespace, labels, spec)
        yield resources.JOBS, owner
        yield resources.PODS, pod_of(owner, index, node)


def burst_size(number):
    """In millicores and MiB: 1 to 6 cores, and 1 to 4 GiB for each core."""
    cpu_millis = 1000 + number * 37 % 21 * 250
    return cpu_millis, cpu_millis * (1 + number * 7 // 4 % 4) * 1024 // 1000


def pending(workloads, replicas, *, rules):
    """Workloads whose pods are all unschedulable."""
    for number in range(workloads):
        app = f"burst-{number}"
        spec = m.pod_spec(app, *burst_size(number), rules_for(app, number) if rules else {})
        owner = replica_set(app, team(number), spec, replicas)
        yield resources.REPLICA_SETS, owner
        for index in range(replicas):
            yield resources.PODS, pod_of(owner, index, "") | {"status": m.UNSCHEDULABLE}


def giant(number, cores=20):
    """A ReplicaSet with one pod, which fits on no node that there is and fills any new one."""
    app = f"giant-{number}"
    owner = replica_set(app, team(0), m.pod_spec(app, 1000 * cores, 1024, {}), 1)
    return owner, pod_of(owner, 0, "")
