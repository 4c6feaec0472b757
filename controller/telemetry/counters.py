"""The counters and histograms that follow from the events that this process logs."""

from controller.model.event import Decision, Entry
from controller.model.events.lifecycle import ViewLost
from controller.model.events.promises import NodeArrived, PromiseBroken
from controller.model.events.removal import MachineRemoved, RemovalHalted, VictimSpared
from controller.model.events.scale_down import NodeKept, RemovalDeferred
from controller.model.events.scale_up import (
    ReplicasWritten,
    ScaleUpAbandoned,
    ScaleUpDecided,
    ScaleUpDeclined,
)
from controller.model.names import ACCELERATOR_LABEL, GPU_RESOURCES
from controller.model.reason import Reason
from controller.model.reasons.disruption_methods import NodeLongGone, NodeLongUnready
from controller.model.reasons.limits import LimitReached, TotalAtMinimum
from controller.model.reasons.promises import WriteRejected
from controller.model.reasons.removal import EvictionFailed
from controller.planning.limits.totals import CORES, MEMORY
from controller.planning.snapshot.node_group import declared_capacity
from controller.state.state import State
from controller.telemetry import catalog
from controller.telemetry.failures import (
    API_ERROR,
    FAILURE_CODES,
    PROVIDER_ERROR,
    failure_code,
)
from controller.telemetry.meters import MetricScope
from controller.telemetry.open_decisions import Story

INTERNAL_ERROR = "internalError"

_NO_GPU = ("", "", "")
_LIMITS = {CORES: "CpuResourceLimit", MEMORY: "MemoryResourceLimit"}


class Counters:
    def __init__(self, metrics: MetricScope, state: State) -> None:
        self._add = metrics.add
        self._state = state
        # A series that starts at one hides its first increase from `rate`.
        self._add(catalog.SCALED_UP, 0, *_NO_GPU)
        self._add(catalog.UNREGISTERED_REMOVED, 0)
        for code in FAILURE_CODES:
            self._add(catalog.FAILED_SCALE_UPS, 0, code, *_NO_GPU)
            self._add(catalog.FAILED_NODES, 0, code)
        for why in ("empty", "underutilized", "unready"):
            self._add(catalog.SCALED_DOWN, 0, why, *_NO_GPU)
        for result in ("succeeded", "failed"):
            self._add(catalog.EVICTED_PODS, 0, result)
        for error in (API_ERROR, PROVIDER_ERROR, INTERNAL_ERROR):
            self._add(catalog.ERRORS, 0, error)
        for limit in _LIMITS.values():
            self._add(catalog.SKIPPED, 0, "up", limit)
            self._add(catalog.SKIPPED, 0, "down", limit)

    def count(self, entry: Entry, story: Story | None) -> None:
        if isinstance(entry.event, Decision):
            self._add(catalog.DECISIONS, 1, type(entry.event).__name__)
        match event := entry.event:
            case ViewLost():
                self._add(catalog.ERRORS, 1, API_ERROR)
            case ScaleUpDeclined():
                self._count_skipped("up", event.reason)
            case NodeKept() | RemovalDeferred():
                self._count_skipped("down", event.reason)
            case VictimSpared(reason=EvictionFailed()) | RemovalHalted(reason=EvictionFailed()):
                self._add(catalog.EVICTED_PODS, 1, "failed")
            case MachineRemoved():
                self._count_removed(event)
                if story:
                    self._add(catalog.REMOVAL_DURATION, _seconds_into(story, entry))
            case _ if story and isinstance(story.intent, ScaleUpDecided):
                self._count_growth(entry, story, story.intent)

    def _count_growth(self, entry: Entry, story: Story, intent: ScaleUpDecided) -> None:
        gpu = self._gpu(intent.group)
        match entry.event:
            case ReplicasWritten():
                self._add(catalog.SCALED_UP, intent.replicas_after - intent.replicas_before, *gpu)
            case NodeArrived():
                self._add(catalog.PROVISION_DURATION, _seconds_into(story, entry))
            case PromiseBroken(cause=cause, backs_off=True):
                promise = self._state.ledger.growth.of(intent.group).promise(story.id)
                missing = promise.outstanding if promise else len(intent.nodes)
                self._add(catalog.FAILED_SCALE_UPS, 1, failure_code(cause), *gpu)
                self._add(catalog.FAILED_NODES, missing, failure_code(cause))
            case ScaleUpAbandoned(reason=WriteRejected()):
                self._add(catalog.FAILED_SCALE_UPS, 1, API_ERROR, *gpu)
                self._add(catalog.FAILED_NODES, len(intent.nodes), API_ERROR)
                self._add(catalog.ERRORS, 1, PROVIDER_ERROR)

    def _count_removed(self, event: MachineRemoved) -> None:
        if event.node and not isinstance(event.motive, NodeLongGone):
            why = "underutilized" if event.moved_pods else "empty"
            why = "unready" if isinstance(event.motive, NodeLongUnready) else why
            self._add(catalog.SCALED_DOWN, 1, why, *self._gpu(event.group))
            self._add(catalog.EVICTED_PODS, event.moved_pods, "succeeded")
        else:
            self._add(catalog.UNREGISTERED_REMOVED, 1)

    def _count_skipped(self, direction: str, reason: Reason) -> None:
        flags = {r.flag for r in reason.unfolded() if isinstance(r, LimitReached | TotalAtMinimum)}
        for flag in sorted(flags & _LIMITS.keys()):
            self._add(catalog.SKIPPED, 1, direction, _LIMITS[flag])

    def _gpu(self, key: str) -> tuple[str, str, str]:
        view, learned = self._state.view, self._state.ledger.growth.of(key).learned
        if learned:
            capacity, labels = learned.shape.capacity, learned.shape.labels
        elif group := view.groups.get(key):
            capacity, labels = declared_capacity(group, view), group.declaration.labels
        else:
            return _NO_GPU
        resource = next(filter(capacity.get, GPU_RESOURCES), "")
        return (resource, labels.get(ACCELERATOR_LABEL, ""), "") if resource else _NO_GPU


def _seconds_into(story: Story, entry: Entry) -> float:
    return (entry.time - story.decided).total_seconds()
