"""The gauges that render a controller's status. They are read only when scraped."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime

from controller.model.settings import Settings
from controller.status.cluster import ClusterStatus
from controller.status.costs import Savings
from controller.status.current import CurrentStatus
from controller.status.groups import GroupStatus
from controller.status.nodes import WITHOUT_NODE, Condition
from controller.status.problems import Problem
from controller.status.reason_codes import FAILURE_CODES, failure_code
from controller.telemetry import catalog
from controller.telemetry.meters import Reading

_GIB = 2**30


def status_gauges(current: CurrentStatus, settings: Settings, now: datetime) -> Iterator[Reading]:
    yield catalog.VIEW_STALE, _age([current.stale_since], now)
    yield catalog.OLDEST_HOLD, _age(current.pauses_and_hooks.pauses.values(), now), "pause"
    yield catalog.OLDEST_HOLD, _age(current.pauses_and_hooks.hooks.values(), now), "hook"
    yield from _limits(settings)
    status = current.cluster(now)
    is_safe = status is not None and status.healthy and not current.stale_since
    yield catalog.SAFE_TO_AUTOSCALE, int(is_safe)
    if status is None:
        return
    demand = current.demand(now)
    yield from _cluster(status, settings)
    yield catalog.UNSCHEDULABLE_PODS, demand.unschedulable, "unschedulable"
    yield catalog.UNSCHEDULABLE_PODS, demand.unprocessed, "scheduler_unprocessed"
    yield catalog.OLDEST_WAIT, _age([demand.waiting_since], now)
    yield from _problems(current.problems(now))
    yield from _costs(status)
    for group in status.groups:
        left = (group.backoff.until - now).total_seconds() if group.backoff else 0
        yield catalog.BACKOFF_LEFT, left, group.key
        yield catalog.REPLICAS, group.replicas, group.key
        yield catalog.PROMISED, group.promised, group.key
        yield catalog.REMOVALS, group.removing, group.key
        yield catalog.OLDEST_DRAIN, _age([group.draining_since], now), group.key
        if settings.emit_per_nodegroup_metrics:
            yield from _group(group)


def _age(times: Iterable[datetime | None], now: datetime) -> float:
    return (now - min(filter(None, times), default=now)).total_seconds()


def _limits(settings: Settings) -> Iterator[Reading]:
    yield catalog.CORE_LIMITS, settings.cores_total.minimum, "minimum"
    yield catalog.CORE_LIMITS, settings.cores_total.maximum, "maximum"
    yield catalog.MEMORY_LIMITS, settings.memory_total.minimum * _GIB, "minimum"
    yield catalog.MEMORY_LIMITS, settings.memory_total.maximum * _GIB, "maximum"


def _cluster(status: ClusterStatus, settings: Settings) -> Iterator[Reading]:
    nodes = status.nodes
    yield catalog.NODES, nodes.unready, "unready"
    yield catalog.NODES, 0, "suspended"
    for condition in (Condition.READY, Condition.NOT_STARTED, *WITHOUT_NODE):
        yield catalog.NODES, nodes[condition], condition.value
    most = sum(each.group.maximum for each in status.node_groups)
    yield catalog.MAX_NODES, min(most, settings.max_nodes_total or most)
    yield catalog.NODE_GROUPS, len(status.node_groups), "autoscaled"
    yield catalog.NODE_GROUPS, 0, "autoprovisioned"
    yield catalog.CORES, status.cpu_millis / 1000
    yield catalog.MEMORY, status.memory_bytes
    yield catalog.UNNEEDED_NODES, status.unneeded
    for number, count in sorted(status.unremovable.items()):
        yield catalog.UNREMOVABLE_NODES, count, str(number)
    for taint_type, count in status.taints.items():
        yield catalog.NODE_TAINTS, count, taint_type
    yield catalog.PENDING_DELETIONS, sum(group.removing for group in status.groups)
    yield catalog.IN_COOLDOWN, int(status.cooling_down)
    yield catalog.OVERFLOWING, 0


def _costs(status: ClusterStatus) -> Iterator[Reading]:
    for group in status.node_groups:
        yield catalog.HOURLY_COST, group.cost.hourly, group.key, str(status.assumes_prices).lower()
        yield catalog.UNPRICED, group.cost.unpriced, group.key
    savings = status.savings or Savings(assumed=status.assumes_prices)
    yield catalog.HOURLY_SAVING, savings.hourly, str(savings.assumed).lower()


def _problems(problems: Iterable[Problem]) -> Iterator[Reading]:
    counts = Counter[tuple[str, str, str]]()
    for problem in problems:
        counts[problem.effect.value, problem.reason.code, problem.group] += problem.count
    for labels, count in counts.items():
        yield catalog.PROBLEMS, count, *labels


def _group(group: GroupStatus) -> Iterator[Reading]:
    yield catalog.GROUP_MINIMUM, group.group.minimum, group.key
    yield catalog.GROUP_MAXIMUM, group.group.maximum, group.key
    yield catalog.GROUP_TARGET, group.replicas, group.key
    yield catalog.GROUP_HEALTHY, int(group.healthy), group.key
    current = failure_code(group.backoff.cause) if group.backoff else None
    for code in FAILURE_CODES:
        yield catalog.GROUP_BACKOFF, int(code == current), group.key, code
