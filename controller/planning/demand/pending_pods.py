"""Pods that the scheduler cannot place."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from controller.model.facts.pods import Pod, Shape
from controller.model.reason import Reason
from controller.model.reasons import demand as reasons
from controller.model.settings import Settings
from controller.planning.demand.units import PodDemand
from controller.planning.snapshot.clock import PassClock
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.pods import is_expendable
from controller.state.view import View


def pending_pod_demand(snapshot: ClusterSnapshot) -> Iterator[PodDemand]:
    if pods := pending_pods(snapshot.view, snapshot.settings):
        blocker = partial(_blocker, snapshot.settings, snapshot.clock)
        yield PodDemand(reasons.NoRoomForPods(), pods, blocker=blocker)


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


def _blocker(settings: Settings, clock: PassClock, pod: Pod, shape: Shape) -> Reason | None:
    if shape.daemon:
        return reasons.BoundToItsNode()
    if pod.gated:
        return reasons.Gated()
    if settings.allowed_scheduler_names and shape.scheduler not in settings.allowed_scheduler_names:
        return reasons.OtherScheduler(shape.scheduler)
    if is_expendable(shape, settings):
        return reasons.Expendable(shape.priority, settings.expendable_pods_priority_cutoff)
    delay = max(settings.new_pod_scale_up_delay, timedelta(seconds=shape.scale_up_delay_seconds))
    if delay and not clock.has_passed(pod.created + delay):
        return reasons.PodTooYoung(pod.created + delay)
    return None
