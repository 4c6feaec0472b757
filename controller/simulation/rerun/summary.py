"""What a stretch of time cost. A recording and a simulation are measured by this same code."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from controller.simulation.rerun.meter import Meter
from controller.status.lives import Lives


@dataclass(frozen=True, slots=True)
class RunSummary:
    node_hours: float
    node_hours_by_group: dict[str, float]
    """Under the empty key are the nodes that are in no group."""
    pod_wait_seconds: float
    longest_wait_seconds: float
    pods_waited: int
    evictions: int
    bill: float
    """Of the node groups' nodes that have a price."""
    unpriced_node_hours: float
    assumes_prices: bool


def summarize(
    lives: Lives, meter: Meter, end: datetime, rename_group: Callable[[str], str] = str
) -> RunSummary:
    meter.run_until(end)
    hours = defaultdict[str, float](float)
    for node in lives.nodes:
        seconds = ((node.gone or end) - node.born).total_seconds()
        hours[rename_group(lives.group_of_node(node))] += max(seconds, 0) / 3600
    waits = [
        max((wait[1] - wait[0]).total_seconds(), 0) for pod in lives.pods if (wait := pod.wait(end))
    ]
    return RunSummary(
        node_hours=round(sum(hours.values()), 3),
        node_hours_by_group={group: round(hours[group], 3) for group in sorted(hours)},
        pod_wait_seconds=round(sum(waits), 1),
        longest_wait_seconds=round(max(waits, default=0), 1),
        pods_waited=len(waits),
        evictions=sum(pod.displaced for pod in lives.pods),
        bill=float(f"{meter.bill:.6g}"),
        unpriced_node_hours=round(meter.unpriced_node_hours, 3),
        assumes_prices=meter.assumed,
    )
