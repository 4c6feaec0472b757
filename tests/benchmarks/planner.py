"""What planning costs, in CPU time."""

from collections import Counter

from controller.kube import resources
from controller.model.event import Entry
from controller.model.events.lifecycle import Scope, ViewSynced
from controller.model.events.scale_up import ScaleUpDecided
from controller.telemetry.gauges import state_gauges
from controller.telemetry.holds import Holds
from controller.telemetry.meters import Meters
from controller.telemetry.overview import Survey
from tests.benchmarks import blueprint
from tests.benchmarks.blueprint import MACHINE_TYPES, Blueprint
from tests.benchmarks.folding import NOW, Folded
from tests.benchmarks.manifests import UNSCHEDULABLE
from tests.benchmarks.measuring import Stopwatch, heading, row

WORKLOADS = 100
PENDING_PER_NODE = 2


def one_pod(cluster: Folded) -> float:
    owner, pod = blueprint.giant(0)
    waiting = pod | {"status": UNSCHEDULABLE}
    cluster.observe([(resources.REPLICA_SETS, owner), (resources.PODS, waiting)])
    result, seconds = cluster.plan(Scope.GROWTH)
    assert any(isinstance(each, ScaleUpDecided) for each in result.decisions), result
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
    view, sizes = cluster.state.view, {each.name: int(each.node_cpu) for each in design.groups}
    bought = Counter()
    for intent in intents:
        bought[sizes[intent.group.rpartition("/")[2]]] += len(intent.nodes)
    served = [view.shapes[view.pods[pod.key].shape] for each in intents for pod in each.pods]
    least = _least_cores(sum(shape.requests["cpu"] for shape in served))
    cores = sum(size * count for size, count in bought.items())
    _, next_seconds = cluster.plan(Scope.GROWTH)
    return (
        f"{seconds:.2f}",
        f"{next_seconds:.2f}",
        f"{len(served):,}",
        f"{bought.total():,}",
        f"{cores:,}",
        f"{cores / least:.3f}",
    )


def _least_cores(cpu_millis) -> float:
    """If the largest nodes, of which DaemonSets take least, could be filled to the brim."""
    largest = max(cores for cores, _ in MACHINE_TYPES)
    room_millis = 1000 * largest - len(blueprint.DAEMONS) * blueprint.DAEMON_CPU_MILLIS
    return cpu_millis / room_millis * largest


def scrapes(cluster: Folded) -> list[float]:
    """The seconds that a scrape of the metrics takes after a change to a node, and after none."""
    state, settings, meters = cluster.state, cluster.settings, Meters()
    survey, holds, watches = Survey(state, settings, NOW), Holds(state, NOW), []
    survey.notice([Entry(0, NOW, ViewSynced())])
    with meters.panel().showing(lambda: state_gauges(state, settings, survey, holds, NOW)):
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
    run_scans(nodes)


def run_bursts(nodes):
    heading(f"{nodes * PENDING_PER_NODE:,} pending pods of {WORKLOADS} workloads, {nodes:,} nodes")
    row(
        "", "plan, s", "next pass, s", "pods served", "nodes bought", "their cores", "/ lower bound"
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
