"""What a burst of pending pods buys, against the least that any mix of the groups could cost."""

from collections import Counter
from dataclasses import dataclass, replace

from controller.model.events.lifecycle import Scope
from controller.model.events.scale_up import ReplicasWritten, ScaleUpDecided, ScaleUpDeclined
from controller.planning.costs import assumed_cost
from tests.benchmarks import blueprint
from tests.benchmarks.bill.bound import bound
from tests.benchmarks.bill.catalog import InstanceType
from tests.benchmarks.bill.traces import Size
from tests.benchmarks.blueprint import Blueprint
from tests.benchmarks.folding import Folded
from tests.benchmarks.measuring import MIB, heading, row
from tests.planning.disruption.consolidation.fleets import priced

WORKLOADS = 100
PENDING_PER_NODE = 2
DOLLARS = {(32, 128): 1.536, (16, 64): 0.768, (16, 32): 0.68, (16, 128): 1.008, (32, 64): 1.36}
"""An hour of AWS's m6i, c6i and r6i, by cores and GiB."""


@dataclass(frozen=True)
class Priced(Blueprint):
    def _group(self, number):
        design = super()._group(number)
        return replace(design, **priced(DOLLARS[_size(design)]))


def _size(group):
    return int(group.node_cpu), int(group.node_memory.removesuffix("Gi"))


def _offer(design, group) -> InstanceType:
    """With the room that DaemonSets leave."""
    (cores, gib), daemons = _size(group), len(blueprint.DAEMONS)
    assumed = assumed_cost({"cpu": 1000 * cores, "memory": gib * 1024 * MIB})
    return InstanceType(
        "",
        cores - daemons * blueprint.DAEMON_CPU_MILLIS / 1000,
        gib - daemons * blueprint.DAEMON_MEMORY_MIB / 1024,
        0,
        DOLLARS[cores, gib] if isinstance(design, Priced) else assumed,
    )


def _purchases(cluster):
    """Each pass's decisions and seconds, until a pass decides nothing."""
    while True:
        result, seconds = cluster.plan(Scope.GROWTH)
        yield result.decisions, seconds
        if not result.decisions:
            return
        for launch in [*cluster.state.ledger.changes.launches.values()]:
            intent = launch.intent
            written = intent.group, intent.replicas_after, intent.group_generation + 1
            cluster.log(ReplicasWritten(launch.id, *written))


def burst(design, **settings):
    cluster = Folded(design.objects(), **settings)
    replicas = design.nodes * PENDING_PER_NODE // WORKLOADS
    cluster.observe(blueprint.pending(WORKLOADS, replicas, rules=design.rules))
    view, offers = cluster.state.view, {each.name: _offer(design, each) for each in design.groups}
    requests = (view.shapes[pod.shape].requests for pod in view.unbound_pods.values())
    demand = Counter(Size(each["cpu"], each["memory"] // MIB) for each in requests)
    passes = [*_purchases(cluster)]
    decisions = [each for found, _ in passes for each in found]
    assert not any(isinstance(each, ScaleUpDeclined) for each in decisions)
    nodes = [
        (offers[intent.group.rpartition("/")[2]], loads)
        for intent in decisions
        if isinstance(intent, ScaleUpDecided)
        for loads in intent.nodes
    ]
    cost = sum(offer.price for offer, _ in nodes)
    return (
        f"{passes[0][1]:.2f}",
        f"{sum(seconds for _, seconds in passes):.2f}",
        f"{len(nodes):,}",
        f"{cost / bound(demand, tuple(sorted({*offers.values()}))):.3f}",
    )


def run(nodes):
    heading(f"{nodes * PENDING_PER_NODE:,} pending pods of {WORKLOADS} workloads, {nodes:,} nodes")
    row("", "first pass, s", "all passes, s", "nodes bought", "cost / bound")
    # The nodes are so full that every pending pod needs a new one.
    ruled = Priced(nodes, load=0.97, rules=True)
    row("No rules between pods", *burst(Priced(nodes, load=0.97)))
    row("Half with zone spread or hostname anti-affinity", *burst(ruled))
    balanced = burst(ruled, balance_similar_node_groups=True)
    row("The same with --balance-similar-node-groups", *balanced)
    row("With rules, and assumed costs", *burst(Blueprint(nodes, load=0.97, rules=True)))
