"""Which pods are demand for a node."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import timedelta

from controller.model.events.scale_up import PendingPod
from controller.model.facts.pods import Pod, Shape
from controller.model.reason import Reason
from controller.model.reasons.demand import (
    BoundToItsNode,
    Expendable,
    Gated,
    OtherScheduler,
    PodTooYoung,
)
from controller.model.settings import Settings
from controller.planning.scale_up.supply import Supply
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.state.view import View

Batch = list[Pod]
"""Pods that are interchangeable as far as scheduling goes. Never empty."""


@dataclass(slots=True)
class Demand:
    batches: list[Batch] = field(default_factory=list)
    """Most important first, then largest first, which packs tightest."""
    dismissed: list[tuple[Pod, Reason]] = field(default_factory=list)


def pending_pods(view: View, settings: Settings) -> list[Pod]:
    bypassed = settings.bypassed_scheduler_names
    return [
        pod
        for pod in view.unbound_pods.values()
        if not pod.deleting
        and (
            pod.unschedulable is not None
            or pod.gated
            or pod.nominated
            or view.shapes[pod.shape].scheduler in bypassed
        )
    ]


def evidence(pods: list[Pod], view: View) -> tuple[PendingPod, ...]:
    return tuple(
        PendingPod(pod.key, view.shapes[pod.shape].workload, view.unbound_at[pod.key])
        for pod in pods
    )


def gather(snapshot: ClusterSnapshot, supply: Supply) -> Demand:
    demand = Demand()
    batches: dict[Hashable, Batch] = {}
    shapes = snapshot.view.shapes
    for pod in pending_pods(snapshot.view, snapshot.settings):
        reason = snapshot.error_on_pod(pod) or supply.reserved.get(pod.key)
        if reason := reason or _dismissal(snapshot, pod, shapes[pod.shape]):
            demand.dismissed.append((pod, reason))
        else:
            batches.setdefault(supply.sandbox.equivalence_key(pod), []).append(pod)
    for batch in sorted(batches.values(), key=lambda pods: _rank(shapes[pods[0].shape])):
        if obstacle := supply.sandbox.pod_blocker(batch[0]):
            demand.dismissed += [(pod, obstacle) for pod in batch]
        else:
            demand.batches.append(batch)
    return demand


def _rank(shape: Shape) -> tuple[int, int, int, int]:
    devices = sum(amount for name, amount in shape.requests.items() if "/" in name)
    cpu, memory = shape.requests.get("cpu", 0), shape.requests.get("memory", 0)
    return -shape.priority, -devices, -cpu, -memory


def _dismissal(snapshot: ClusterSnapshot, pod: Pod, shape: Shape) -> Reason | None:
    settings = snapshot.settings
    if shape.daemon:
        return BoundToItsNode()
    if pod.gated:
        return Gated()
    if settings.allowed_scheduler_names and shape.scheduler not in settings.allowed_scheduler_names:
        return OtherScheduler(shape.scheduler)
    if shape.priority < settings.expendable_pods_priority_cutoff:
        return Expendable(shape.priority, settings.expendable_pods_priority_cutoff)
    delay = max(settings.new_pod_scale_up_delay, timedelta(seconds=shape.scale_up_delay_seconds))
    if delay and not snapshot.clock.has_passed(pod.created + delay):
        return PodTooYoung(pod.created + delay)
    return None
