"""What a scan for unneeded nodes costs: `python -m tests.benchmarks.scale_down [NODES]`.

Each row is also given as a multiple of a scan that finds every node well used.
"""

import gc
import sys
from time import process_time

from controller.model.events.lifecycle import Scope
from controller.model.facts.pods import HostPort
from controller.planning.plan import plan
from tests.planning.scale_down.sketch import Sketch

PODS_PER_NODE = 30
NODES_PER_GROUP = 100
CLUSTERS = {
    "every node well used": ({"cpu": 100}, {}),
    "every node under the threshold": ({"cpu": 40}, {}),
    "the same, each with a pod that must stay": ({"cpu": 40}, {"controller": ""}),
    "the same, each with a pod that fits nowhere": ({"cpu": 40}, {"host_ports": (HostPort(80),)}),
}


def build(size: int, common: dict, last: dict) -> Sketch:
    sketch = Sketch()
    for group in range(size // NODES_PER_GROUP):
        sketch.add_group(f"g{group}-", NODES_PER_GROUP)
        nodes = [f"g{group}-{index}" for index in range(NODES_PER_GROUP)]
        for workload in range(PODS_PER_NODE - 1):
            sketch.add_pods(f"w{group}-{workload}", *nodes, **common)
        sketch.add_pods(f"last{group}", *nodes, cpu=10, **last)
    return sketch


def scan(sketch: Sketch) -> list[float]:
    """The seconds that each pass of one scan takes."""
    seconds, cursor = [], 0
    while True:
        started = process_time()
        result = plan(sketch.state, sketch.settings, sketch.now, Scope.ALL, cursor)
        took = process_time() - started
        sketch.log(*result.decisions)
        if result.next_cursor is not None:
            seconds.append(took)
            if not (cursor := result.next_cursor):
                return seconds


def main(size: int) -> None:
    baseline = 0.0
    for title, (common, last) in CLUSTERS.items():
        sketch = build(size, common, last)
        gc.collect()
        gc.freeze()
        for which in ("first", "next"):
            seconds = scan(sketch)
            baseline = baseline or sum(seconds)
            print(
                f"{title:45} {which:5} {sum(seconds):5.2f} s ({sum(seconds) / baseline:4.1f}x) "
                f"in {len(seconds):2} passes, the longest {max(seconds):.2f} s"
            )
        gc.unfreeze()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
