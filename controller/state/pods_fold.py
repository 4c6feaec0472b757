"""What pending pods have been told, and what has been tried for them."""

from typing import TypeVar

from controller.model.event import Entry
from controller.model.events.promises import NodeDidNotHelp, PromiseBroken
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import (
    DuplicateSuppressed,
    ScaleUpAbandoned,
    ScaleUpDecided,
    ScaleUpDeclined,
)
from controller.model.facts.pods import Pod
from controller.model.reasons.disruption_methods import NeverBecameNode
from controller.model.reasons.promises import ProviderRefused
from controller.model.reasons.scale_up import NoRoomForCompanion, SchedulerDisagrees
from controller.state.growth import Answer, Growth, UnsuitableNode, covered_gist
from controller.state.view import View

T = TypeVar("T")

REMEMBERED_SHAPES = 256


def pod_changed(growth: Growth, previous: Pod | None, pod: Pod) -> None:
    if pod.node or (previous and previous.uid != pod.uid):
        growth.answers.pop(pod.key, None)
        growth.reordered.pop(pod.key, None)
    if pod.node and previous and not previous.node:
        growth.probes.pop(pod.shape, None)
        if (doubt := growth.misjudged.get(pod.key)) and doubt.node == pod.node:
            del growth.misjudged[pod.key]
        for record in growth.groups.values():
            if (found := record.unhelpful.get(pod.shape)) and found.node == pod.node:
                del record.unhelpful[pod.shape]


def pod_gone(growth: Growth, key: str) -> None:
    growth.answers.pop(key, None)
    growth.misjudged.pop(key, None)
    growth.reordered.pop(key, None)


def conclude(growth: Growth, view: View, entry: Entry) -> None:
    match event := entry.event:
        case DuplicateSuppressed():
            answer = Answer(covered_gist(event.decision, event.held), entry.time)
            growth.answers.update({pod.key: answer for pod in event.pods})
        case ScaleUpDeclined():
            answer = Answer(event.reason.gist(), entry.time)
            growth.answers.update({pod.key: answer for pod in event.pods})
        case ScaleUpDecided(motive=SchedulerDisagrees() as motive):
            _remember(growth.probes, event.nodes[0][0].shape, entry.seq)
            growth.misjudged.update({pod.key: motive for pod in event.pods})
        case NodeDidNotHelp():
            node = UnsuitableNode(event.node, event.cause)
            _remember(growth.of(event.group).unhelpful, event.shape, node)
        case ScaleUpAbandoned() | PromiseBroken():
            _launch_failed(growth, event)
        case RemovalDecided() if event.dry_run or not event.replace:
            _note_withdrawal(growth, view, event, entry.seq)


def _remember(by_shape: dict[str, T], shape: str, value: T) -> None:
    """These memories outlive their pods, which may come back, so they are bounded by count."""
    by_shape[shape] = value
    if len(by_shape) > REMEMBERED_SHAPES:
        del by_shape[next(iter(by_shape))]


def _launch_failed(growth: Growth, event: ScaleUpAbandoned | PromiseBroken) -> None:
    # A probe that got no node has shown nothing.
    growth.probes = {shape: seq for shape, seq in growth.probes.items() if seq != event.decision}
    if isinstance(event, PromiseBroken) and isinstance(event.cause, ProviderRefused):
        # Whether the Machines are kept depends on the answer that these pods get next.
        void = covered_gist(event.decision, None)
        growth.answers = {pod: last for pod, last in growth.answers.items() if last.gist != void}


def _note_withdrawal(growth: Growth, view: View, event: RemovalDecided, seq: int) -> None:
    for motive in (event.vacancy_motive, *(victim.motive for victim in event.victims[:1])):
        if isinstance(motive, NeverBecameNode) and isinstance(motive.cause, NoRoomForCompanion):
            follower = view.pods.get(motive.cause.companion)
            alike = view.pods_by_shape[follower.shape].values() if follower else ()
            growth.reordered.update({pod.key: seq for pod in alike if not pod.node})
