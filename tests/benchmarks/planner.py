"""What planning costs, in CPU time."""

import gc

from controller.kube import resources
from controller.model.event import Entry
from controller.model.events.lifecycle import Scope, ViewSynced
from controller.status.current import CurrentStatus
from controller.telemetry.gauges import status_gauges
from controller.telemetry.meters import Meters
from tests.benchmarks import blueprint, crowds
from tests.benchmarks.blueprint import Blueprint
from tests.benchmarks.folding import NOW, Folded
from tests.benchmarks.manifests import UNSCHEDULABLE
from tests.benchmarks.measuring import Stopwatch, heading, row


def one_pod(cluster: Folded) -> float:
    owner, pod = blueprint.giant(0)
    waiting = pod | {"status": UNSCHEDULABLE}
    cluster.observe([(resources.REPLICA_SETS, owner), (resources.PODS, waiting)])
    result, seconds = cluster.plan(Scope.GROWTH)
    assert result.decisions
    return seconds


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
    crowds.run(nodes // 5, nodes // 25)
    run_scans(nodes)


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
        # Or else some slice would pay for the clusters before this one.
        gc.collect()
        first, second = scan(cluster), scan(cluster, scanned=NOW)
        figures = sum(first), sum(second), max(first + second), one_pod(cluster)
        row(title, *(f"{seconds:.2f}" for seconds in figures))
    after_change, after_none = (f"{1000 * seconds:.0f}" for seconds in scrapes(cluster))
    row("A scrape after a change to a node, and after none, ms", after_change, after_none)
