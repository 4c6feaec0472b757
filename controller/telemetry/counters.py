"""The counters and histograms that follow from the events that this process logs."""

from controller.model.event import Decision, Entry
from controller.model.events.lifecycle import ViewLost
from controller.model.events.promises import NodeArrived, PromiseBroken
from controller.model.events.removal import MachineRemoved, RemovalHalted, VictimSpared
from controller.model.events.replacement import ReplacementDecided
from controller.model.events.scale_down import NodeKept, RemovalDeferred
from controller.model.events.scale_up import (
    ReplicasWritten,
    ScaleUpAbandoned,
    ScaleUpDecided,
    ScaleUpDeclined,
)
from controller.model.reason import Reason
from controller.model.reasons.promises import WriteRejected
from controller.model.reasons.removal import EvictionFailed
from controller.state.state import State
from controller.status import reason_codes
from controller.status.templates import gpu_of
from controller.telemetry import catalog
from controller.telemetry.meters import MetricScope
from controller.telemetry.open_decisions import OpenDecision

INTERNAL_ERROR = "internalError"

_NO_GPU = ("", "", "")


class Counters:
    def __init__(self, metrics: MetricScope, state: State) -> None:
        self._add = metrics.add
        self._state = state
        # A series that starts at one hides its first increase from `rate`.
        self._add(catalog.SCALED_UP, 0, *_NO_GPU)
        self._add(catalog.UNREGISTERED_REMOVED, 0)
        for code in reason_codes.FAILURE_CODES:
            self._add(catalog.FAILED_SCALE_UPS, 0, code, *_NO_GPU)
            self._add(catalog.FAILED_NODES, 0, code)
        for why in ("empty", "underutilized", "unready"):
            self._add(catalog.SCALED_DOWN, 0, why, *_NO_GPU)
        for outcome in ("done", "undone", "probe_done", "probe_undone"):
            self._add(catalog.REPLACEMENTS, 0, outcome)
        for result in ("succeeded", "failed"):
            self._add(catalog.EVICTED_PODS, 0, result)
        for error in (reason_codes.API_ERROR, reason_codes.PROVIDER_ERROR, INTERNAL_ERROR):
            self._add(catalog.ERRORS, 0, error)
        for limit in reason_codes.RESOURCE_LIMITS.values():
            self._add(catalog.SKIPPED, 0, "up", limit)
            self._add(catalog.SKIPPED, 0, "down", limit)

    def count(self, entry: Entry, decision: OpenDecision | None) -> None:
        if isinstance(entry.event, Decision):
            self._add(catalog.DECISIONS, 1, type(entry.event).__name__)
        match event := entry.event:
            case ViewLost():
                self._add(catalog.ERRORS, 1, reason_codes.API_ERROR)
            case ScaleUpDeclined():
                self._count_skipped("up", event.reason)
            case NodeKept() | RemovalDeferred():
                self._count_skipped("down", event.reason)
            case VictimSpared(reason=EvictionFailed()) | RemovalHalted(reason=EvictionFailed()):
                self._add(catalog.EVICTED_PODS, 1, "failed")
            case MachineRemoved():
                self._count_removed(event)
                if decision:
                    self._add(catalog.REMOVAL_DURATION, _seconds_into(decision, entry))
            case _ if decision and isinstance(decision.intent, ScaleUpDecided):
                self._count_growth(entry, decision, decision.intent)

    def count_end(self, decision: OpenDecision) -> None:
        plan = decision.intent
        if isinstance(plan, ReplacementDecided) and not self._state.ledger.settings.dry_run:
            outcome = "undone" if decision.is_undone else "done"
            self._add(catalog.REPLACEMENTS, 1, outcome if plan.removals else f"probe_{outcome}")

    def _count_growth(self, entry: Entry, decision: OpenDecision, intent: ScaleUpDecided) -> None:
        gpu = self._gpu(intent.group)
        match entry.event:
            case ReplicasWritten():
                self._add(catalog.SCALED_UP, intent.replicas_after - intent.replicas_before, *gpu)
            case NodeArrived():
                self._add(catalog.PROVISION_DURATION, _seconds_into(decision, entry))
            case PromiseBroken(cause=cause, backs_off=True):
                promise = self._state.ledger.growth.of(intent.group).promise(decision.id)
                missing = promise.outstanding if promise else len(intent.nodes)
                self._add(catalog.FAILED_SCALE_UPS, 1, reason_codes.failure_code(cause), *gpu)
                self._add(catalog.FAILED_NODES, missing, reason_codes.failure_code(cause))
            case ScaleUpAbandoned(reason=WriteRejected()):
                self._add(catalog.FAILED_SCALE_UPS, 1, reason_codes.API_ERROR, *gpu)
                self._add(catalog.FAILED_NODES, len(intent.nodes), reason_codes.API_ERROR)
                self._add(catalog.ERRORS, 1, reason_codes.PROVIDER_ERROR)

    def _count_removed(self, event: MachineRemoved) -> None:
        failure = event.motive.node_failure
        if not event.node or failure == "gone":
            self._add(catalog.UNREGISTERED_REMOVED, 1)
            return
        if failure == "unready":
            why = "unready"
        else:
            why = "underutilized" if event.moved_pods else "empty"
        self._add(catalog.SCALED_DOWN, 1, why, *self._gpu(event.group))
        self._add(catalog.EVICTED_PODS, event.moved_pods, "succeeded")

    def _count_skipped(self, direction: str, reason: Reason) -> None:
        for limit in reason_codes.resource_limits_in(reason):
            self._add(catalog.SKIPPED, 1, direction, limit)

    def _gpu(self, group: str) -> tuple[str, str, str]:
        """The last label is `dra_drivers`, which is always empty."""
        return *gpu_of(self._state, group), ""


def _seconds_into(decision: OpenDecision, entry: Entry) -> float:
    return (entry.time - decision.decided).total_seconds()
