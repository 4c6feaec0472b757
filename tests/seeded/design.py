"""The cluster, flags and workloads of one seed."""

from dataclasses import dataclass, field
from itertools import cycle

from tests.seeded.checker.capacity import GPU
from tests.seeded.checker.rest import PINNED
from tests.simulator.dialects import DIALECTS, POOL_PROVIDERS

ZONE = "topology.kubernetes.io/zone"
ZONES = ("east", "west")
URGENT = "urgent"
GPU_DRIVER = "gpu.nvidia.com"


@dataclass(frozen=True)
class Design:
    servers: dict
    groups: dict
    """By name, the options of `Scenario.add_group`."""
    health_checked: list
    workloads: dict
    volumes: dict
    """By name, the zone of each. None for one that is made, slowly, when a pod first needs it."""
    budgeted: list
    has_daemon_set: bool
    has_neighbour: bool
    is_scraped: bool
    flags: dict
    api_latency_seconds: float
    disk_latency_seconds: float
    prices: dict = field(default_factory=dict)
    """By group, at the start. None for one that is missing."""
    consolidates: bool = False
    demands: tuple = ()
    setups: tuple = ()

    def traits(self):
        groups, workloads = self.groups.values(), self.workloads.values()
        held = {
            "no flag changed": not self.flags,
            "prices": bool(self.prices),
            "consolidation": self.consolidates,
            "zones": any("zone" in each for each in groups),
            "a spread over zones": any("spread_over" in each for each in workloads),
            "zonal volumes": any(self.volumes.values()),
            "slow volumes": None in self.volumes.values(),
            "pods that preempt": any("priority_class" in each for each in workloads),
            "GPUs behind DRA": any("gpu_driver" in each for each in groups),
            "Machines that Cluster API does not drain": any(
                "machine_annotations" in each for each in groups
            ),
            "GPUs": any("gpus" in each for each in groups),
            "a MachinePool": any(each["kind"] == "MachinePool" for each in groups),
        }
        return [trait for trait, holds in held.items() if holds] + [*self.demands, *self.setups]


def design(random):
    groups = {name: random_group(random, name) for name in "abc"[: random.choice((1, 1, 2, 2, 3))]}
    if random.random() < 0.4:
        for name, zone in zip(groups, cycle(ZONES)):
            groups[name]["zone"] = zone
    if len(groups) > 1 and random.random() < 0.3:
        groups["b"] |= _gpus(random)
    names = ("web", "queue", "cache")[: random.choice((1, 2, 2, 3))]
    workloads = {name: _workload(random, name, groups) for name in names}
    zones = [group.get("zone") for group in groups.values()]
    servers = {
        "separate_servers": random.random() < 0.5,
        "cluster_api_versions": ("v1beta1",) if random.random() < 0.15 else ("v1beta2", "v1beta1"),
    }
    replaceable = [name for name, group in groups.items() if group["kind"] != "MachinePool"]
    return Design(
        servers=servers,
        groups=groups,
        health_checked=[name for name in replaceable if random.random() < 0.5],
        workloads=workloads,
        volumes={name: random.choice(zones) for name in names if "claims" in workloads[name]},
        budgeted=[name for name in workloads if random.random() < 0.3],
        has_daemon_set=random.random() < 0.15,
        has_neighbour=random.random() < 0.05,
        is_scraped=random.random() < 0.2,
        flags={} if random.random() < 0.2 else _flags(random),
        api_latency_seconds=random.choice((0.001, 0.001, 0.02, 0.3)),
        disk_latency_seconds=random.choice((0, 0, 0.005, 0.2)),
    )


def random_group(random, name):
    minimum = random.choice((0, 0, 0, 1))
    options = {
        "kind": random.choices(("MachineDeployment", "MachineSet", "MachinePool"), (8, 1, 1))[0],
        "minimum": minimum,
        "maximum": random.randint(3, 6),
        "replicas": max(minimum, random.choice((0, 0, 1, 2, 3))),
        "node_cpu": random.choice(("4", "4", "4", "8")),
        "labels": {"pool": name},
        "declares": random.choice(("template", "annotations")),
        "boot_seconds": random.choice((20, 60, 200)),
        "not_ready_seconds": random.choice((0, 0, 0, 20)),
        "shutdown_seconds": random.choice((0, 10, 90)),
    }
    if options["kind"] == "MachinePool":
        provider = random.choice(("azure", *POOL_PROVIDERS))
        return options | POOL_PROVIDERS[provider] | {"provider": provider}
    options["provider"] = random.choice(list(DIALECTS))
    if random.random() < 0.08:
        options["machine_annotations"] = {"machine.cluster.x-k8s.io/exclude-node-draining": ""}
    if options["kind"] == "MachineDeployment":
        options["deletion_order"] = random.choice((None, "Newest", "Oldest"))
        options |= random.choice(
            (
                {},
                {"max_surge": 0, "max_unavailable": 1},
                {"max_surge": "50%", "max_unavailable": "34%"},
                {"strategy": "OnDelete"},
                {"strategy": "OnDelete"},
                {"in_place_seconds": 240, "max_unavailable": random.choice((0, 1))},
            )
        )
    return options


def _gpus(random):
    taints = [f"{GPU}:NoSchedule"] if random.random() < 0.7 else []
    delay_seconds = random.choice((0, 45, 150))
    how = {"gpu_driver": GPU_DRIVER} if random.random() < 0.25 else {}
    return {
        "gpus": random.choice((1, 2)),
        "gpu_delay_seconds": delay_seconds,
        "taints": taints,
        **how,
    }


def _workload(random, name, groups):
    options = {
        "cpu": random.choice(("500m", "1", "1500m", "3", "3", "3")),
        "stop_seconds": random.choice((0, 0, 25)),
    }
    has_zones, has_gpus = "zone" in groups["a"], "gpus" in groups.get("b", ())
    kinds = (
        (6, {}),
        (2, {"node_selector": {"pool": random.choice(list(groups))}}),
        (1, {"one_per": "kubernetes.io/hostname"}),
        (1, {"annotations": {PINNED: "false"}}),
        (4 * has_zones, {"spread_over": ZONE}),
        (1 + 5 * has_zones, {"claims": [name]}),
        (1, {"priority_class": URGENT}),
        (12 * has_gpus, {"resources": {GPU: "1"}, "tolerates": [GPU]}),
    )
    weights, extras = zip(*kinds, strict=True)
    return options | random.choices(extras, weights)[0]


_FLAGS = {
    "scan_interval": ("10s", "1m", "1m", "2m", "2m"),
    "expander": ("least-waste", "least-waste", "random", "most-pods", "least-nodes"),
    "balance_similar_node_groups": (False, False, True),
    "enforce_node_group_min_size": (False, False, True),
    "max_nodes_total": (0, 0, 0, 0, 6),
    "max_booting_machines": (0, 0, 0, 0, 2),
    "max_node_provision_time": ("6m", "6m", "15m"),
    "max_node_startup_time": ("5m", "15m"),
    "initial_node_group_backoff_duration": ("1m", "5m"),
    "max_node_group_backoff_duration": ("5m", "5m", "30m"),
    "node_group_backoff_reset_timeout": ("20m", "20m", "20m", "3h"),
    "scale_down_enabled": (*[True] * 19, False),
    "scale_down_unneeded_time": ("0s", "30s", "1m", "1m", "10m"),
    "scale_down_unready_time": ("2m", "20m"),
    "scale_down_delay_after_add": ("0s", "1m", "1m", "10m"),
    "scale_down_delay_after_failure": ("30s", "3m"),
    "scale_down_delay_type_local": (False, True),
    "scale_down_during_rollout": (*[True] * 9, False),
    "scale_down_utilization_threshold": (0.5, 0.5, 0.8),
    "unremovable_node_recheck_timeout": ("1m", "5m"),
    "drain_by": ("cluster-api", "cluster-api", "autoscaler"),
    "max_drain_parallelism": (1, 3),
    "max_scale_down_parallelism": (1, 10, 10),
    "taint_node_before_terminating": (*[True] * 7, False),
    "max_bulk_soft_taint_count": (0, 10),
    "kube_client_qps": (2, 5, 50),
    "kube_client_burst": (5, 10, 100),
    "leader_elect": (False, False, True),
}
# Renewing every two seconds takes much of a run's CPU time. The seeds without flags do that.
_SLOW_LEASE = {
    "leader_elect_lease_duration": "90s",
    "leader_elect_renew_deadline": "60s",
    "leader_elect_retry_period": "25s",
}


def _flags(random):
    flags = {name: random.choice(values) for name, values in _FLAGS.items()}
    return flags | _SLOW_LEASE
