"""The gauges that follow from a controller's state. They are read only when scraped."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime

from controller.model.events.removal import Step
from controller.model.settings import Settings
from controller.state.state import Ledger, State
from controller.telemetry import catalog
from controller.telemetry.failures import FAILURE_CODES, failure_code
from controller.telemetry.holds import Holds
from controller.telemetry.meters import Reading
from controller.telemetry.overview import Condition, GroupOverview, Overview, Survey

_GIB = 2**30


def state_gauges(
    state: State, settings: Settings, survey: Survey, holds: Holds, now: datetime
) -> Iterator[Reading]:
    yield catalog.VIEW_STALE, _age(filter(None, [survey.stale_since]), now)
    yield catalog.OLDEST_HOLD, _age(holds.pauses.values(), now), "pause"
    yield catalog.OLDEST_HOLD, _age(holds.hooks.values(), now), "hook"
    yield from _limits(settings)
    overview = survey.overview(now)
    yield (
        catalog.SAFE_TO_AUTOSCALE,
        int(bool(overview and overview.healthy and state.ledger.synced)),
    )
    if overview is None:
        return
    yield from _cluster(overview, settings)
    yield from _pods(state, settings)
    yield from _removals(state.ledger, overview, now)
    yield catalog.IN_COOLDOWN, int(_is_cooling_down(state.ledger, settings, now))
    for group in overview.groups:
        left = (group.backoff.until - now).total_seconds() if group.backoff else 0
        yield catalog.BACKOFF_LEFT, left, group.key
        yield catalog.REPLICAS, group.replicas, group.key
        yield catalog.PROMISED, group.promised, group.key
        if settings.emit_per_nodegroup_metrics:
            yield from _group(group)


def _age(times: Iterable[datetime], now: datetime) -> float:
    return (now - min(times, default=now)).total_seconds()


def _limits(settings: Settings) -> Iterator[Reading]:
    yield catalog.CORE_LIMITS, settings.cores_total.minimum, "minimum"
    yield catalog.CORE_LIMITS, settings.cores_total.maximum, "maximum"
    yield catalog.MEMORY_LIMITS, settings.memory_total.minimum * _GIB, "minimum"
    yield catalog.MEMORY_LIMITS, settings.memory_total.maximum * _GIB, "maximum"


def _cluster(overview: Overview, settings: Settings) -> Iterator[Reading]:
    nodes = overview.nodes
    yield catalog.NODES, nodes.unready, "unready"
    yield catalog.NODES, 0, "suspended"
    for condition in (
        Condition.READY,
        Condition.NOT_STARTED,
        Condition.UNREGISTERED,
        Condition.LONG_UNREGISTERED,
    ):
        yield catalog.NODES, nodes[condition], condition.value
    most = sum(group.maximum for group in overview.groups)
    yield catalog.MAX_NODES, min(most, settings.max_nodes_total or most)
    yield catalog.NODE_GROUPS, len(overview.groups), "autoscaled"
    yield catalog.NODE_GROUPS, 0, "autoprovisioned"
    yield catalog.CORES, overview.cpu_millis / 1000
    yield catalog.MEMORY, overview.memory_bytes
    yield catalog.UNNEEDED_NODES, overview.unneeded
    for number, count in sorted(overview.unremovable.items()):
        yield catalog.UNREMOVABLE_NODES, count, str(number)


def _pods(state: State, settings: Settings) -> Iterator[Reading]:
    unschedulable = unprocessed = 0
    for pod in state.view.unbound_pods.values():
        if pod.deleting or pod.gated:
            continue
        if pod.unschedulable is not None:
            unschedulable += 1
        elif state.view.shapes[pod.shape].scheduler in settings.bypassed_scheduler_names:
            unprocessed += 1
    yield catalog.UNSCHEDULABLE_PODS, unschedulable, "unschedulable"
    yield catalog.UNSCHEDULABLE_PODS, unprocessed, "scheduler_unprocessed"


def _removals(ledger: Ledger, overview: Overview, now: datetime) -> Iterator[Reading]:
    victims: Counter[str] = Counter()
    draining: dict[str, list[datetime]] = {group.key: [] for group in overview.groups}
    for removal in ledger.removals.under_way.values():
        if not removal.intent.dry_run:
            victims[removal.group] += len(removal.victims)
            since = [removal.since] if removal.step in (Step.DRAIN, None) else []
            draining.setdefault(removal.group, []).extend(since)
    yield catalog.PENDING_DELETIONS, victims.total()
    for group, times in draining.items():
        yield catalog.REMOVALS, victims[group], group
        yield catalog.OLDEST_DRAIN, _age(times, now), group


def _is_cooling_down(ledger: Ledger, settings: Settings, now: datetime) -> bool:
    shrunk = ledger.removals.groups.values()
    delays = [
        *((r.grown, settings.scale_down_delay_after_add) for r in ledger.growth.groups.values()),
        *((r.succeeded, settings.scale_down_delay_after_delete) for r in shrunk),
        *((r.failed, settings.scale_down_delay_after_failure) for r in shrunk),
    ]
    is_running = any(time and now < time + delay for time, delay in delays)
    return is_running and not settings.scale_down_delay_type_local


def _group(group: GroupOverview) -> Iterator[Reading]:
    yield catalog.GROUP_MINIMUM, group.minimum, group.key
    yield catalog.GROUP_MAXIMUM, group.maximum, group.key
    yield catalog.GROUP_TARGET, group.replicas, group.key
    yield catalog.GROUP_HEALTHY, int(group.healthy), group.key
    current = failure_code(group.backoff.cause) if group.backoff else None
    for code in FAILURE_CODES:
        yield catalog.GROUP_BACKOFF, int(code == current), group.key, code
