"""What planning costs, in CPU time."""

from collections import Counter
from itertools import chain
from math import ceil

from controller.kube import resources
from controller.model.event import Entry
from controller.model.events.lifecycle import Scope, ViewSynced
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.quantities import amount
from controller.status.current import CurrentStatus
from controller.telemetry.gauges import status_gauges
from controller.telemetry.meters import Meters
from tests.benchmarks import blueprint, crowds
from tests.benchmarks.blueprint import Blueprint
from tests.benchmarks.folding import NOW, Folded
from tests.benchmarks.manifests import UNSCHEDULABLE
from tests.benchmarks.measuring import MIB, Stopwatch, heading, row

WORKLOADS = 100
PENDING_PER_NODE = 2


def one_pod(cluster: Folded) -> float:
    owner, pod = blueprint.giant(0)
    waiting = pod | {"status": UNSCHEDULABLE}
    cluster.observe([(resources.REPLICA_SETS, owner), (resources.PODS, waiting)])
    result, seconds = cluster.plan(Scope.GROWTH)
    assert result.decisions
    return seconds


def burst(nodes, *, rules, **settings):
    # The nodes are so full that every pending pod needs a new one.
    design = Blueprint(nodes, load=0.97, rules=rules)
    cluster = Folded(design.objects(), max_nodes_per_scaleup=0, **settings)
    cluster.observe(
        blueprint.pending(WORKLOADS, nodes * PENDING_PER_NODE // WORKLOADS, rules=rules)
    )
    result, seconds = cluster.plan(Scope.GROWTH)
    intents = [each for each in result.decisions if isinstance(each, ScaleUpDecided)]
    bought = [_purchase(intent, design, cluster.state.view) for intent in intents]
    total = sum(bought, Counter())
    largest = max(design.groups, key=lambda group: int(group.node_cpu))
    least_cores = total["cpu"] / _room(largest)["cpu"] * int(largest.node_cpu)
    _, next_seconds = cluster.plan(Scope.GROWTH)
    return (
        f"{seconds:.2f}",
        f"{next_seconds:.2f}",
        f"{total['pods']:,}",
        f"{total['nodes']:,}",
        f"{total['nodes'] / total['least nodes']:.3f}",
        f"{total['cores'] / least_cores:.3f}",
    )


def _purchase(intent, design, view) -> Counter:
    """What its pods request, what it buys, and how few of its nodes could hold that much."""
    (group,) = (each for each in design.groups if intent.group.endswith(f"/{each.name}"))
    found = Counter(nodes=len(intent.nodes), cores=len(intent.nodes) * int(group.node_cpu))
    for load in chain.from_iterable(intent.nodes):
        found.update({k: v * load.count for k, v in view.shapes[load.shape].requests.items()})
    found["least nodes"] = max(ceil(found[name] / room) for name, room in _room(group).items())
    return found


def _room(group) -> dict[str, int]:
    """What DaemonSets leave of a node."""
    daemons = len(blueprint.DAEMONS)
    return {
        "cpu": amount("cpu", group.node_cpu) - daemons * blueprint.DAEMON_CPU_MILLIS,
        "memory": amount("memory", group.node_memory) - daemons * blueprint.DAEMON_MEMORY_MIB * MIB,
    }


def scrapes(cluster: Folded) -> list[float]:
    """The seconds that a scrape of the metrics takes after a change to a node, and after none."""
    state, settings, meters = cluster.state, cluster.settings, Meters()
    current, watches = CurrentStatus(state, settings, NOW), []
    current.notice([Entry(0, NOW, ViewSynced())])
    with meters.scope().showing(lambda: status_gauges(current, settings, NOW)):
        for _ in range(2):
            with Stopwatch() as watch:
                meters.scrape()
            watches.append(watch)
    return [watch.cpu for watch in watches]


def scan(cluster: Folded, scanned=None) -> list[float]:
    """The seconds that each slice of one scan takes."""
    slices, cursor = [], 0
    while True:
        result, seconds = cluster.plan(Scope.ALL, cursor, scanned)
        slices.append(seconds)
        if result.next_cursor == 0:
            return slices
        cursor = result.next_cursor or cursor


def run(nodes):
    run_bursts(nodes)
    crowds.run(nodes // 5, nodes // 25)
    run_scans(nodes)


def run_bursts(nodes):
    heading(f"{nodes * PENDING_PER_NODE:,} pending pods of {WORKLOADS} workloads, {nodes:,} nodes")
    row(
        "",
        "plan, s",
        "next pass, s",
        "pods served",
        "nodes bought",
        "nodes / bound",
        "cores / bound",
    )
    row("No rules between pods", *burst(nodes, rules=False))
    row("Half with zone spread or hostname anti-affinity", *burst(nodes, rules=True))
    balanced = burst(nodes, rules=True, balance_similar_node_groups=True)
    row("The same with --balance-similar-node-groups", *balanced)


def run_scans(nodes):
    heading(f"Scale-down scans and single pods, {nodes:,} nodes")
    row("", "first scan, s", "next scan, s", "longest slice", "one pod, s")
    for title, design in {
        "Every node well used": Blueprint(nodes),
        "Every node under the threshold": Blueprint(nodes, load=0.3),
        "The same, half with spread or anti-affinity": Blueprint(nodes, load=0.3, rules=True),
        "The same, every pod with labels of its own": Blueprint(nodes, load=0.3, own_labels=True),
        "The same, each with a pod that fits nowhere": Blueprint(nodes, load=0.3, host_ports=True),
    }.items():
        cluster = Folded(design.objects())
        first, second = scan(cluster), scan(cluster, scanned=NOW)
        figures = sum(first), sum(second), max(first + second), one_pod(cluster)
        row(title, *(f"{seconds:.2f}" for seconds in figures))
    after_change, after_none = (f"{1000 * seconds:.0f}" for seconds in scrapes(cluster))
    row("A scrape after a change to a node, and after none, ms", after_change, after_none)
