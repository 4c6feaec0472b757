"""Room that the scheduler holds for pods which it has yet to bind, and room that is being freed."""

from collections.abc import Container, Iterator
from datetime import timedelta

from controller.model.facts.pods import Pod
from controller.model.facts.storage import Claim
from controller.model.reasons.demand import Nominated
from controller.model.reasons.scale_up import WaitingForVolume
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.scheduling.sandbox import Sandbox

Reservation = Nominated | WaitingForVolume

CLEANUP_TIME = timedelta(seconds=5)
"""A pod that is killed when its grace period ends takes a moment more to disappear."""


def reserve(
    snapshot: ClusterSnapshot, sandbox: Sandbox, leaving: Container[str]
) -> dict[str, Reservation]:
    """Places each such pod on its node. Returns why, by pod."""
    view, found = snapshot.view, dict[str, Reservation]()
    pods = [
        pod
        for pod in view.unbound_pods.values()
        if (pod.nominated or pod.claims) and not (pod.deleting or snapshot.error_on_pod(pod))
    ]
    # Of several that share a claim, one that the scheduler has refused is the last to have room.
    for pod in sorted(pods, key=lambda pod: (not pod.nominated, pod.unschedulable is not None)):
        for held in _reservations(snapshot, pod):
            stays = held.node in view.nodes and held.node not in leaving
            is_usable = stays and not snapshot.ignores("node", held.node)
            if is_usable and _holds(snapshot, sandbox, pod, held):
                sandbox.place(pod, held.node)
                found[pod.key] = held
                break
    return found


def _reservations(snapshot: ClusterSnapshot, pod: Pod) -> Iterator[Reservation]:
    """Before Kubernetes 1.35, only the claim shows that a pod waits for its volume."""
    for claim in filter(None, map(snapshot.view.all(Claim).get, pod.claims)):
        # The annotation stays on the claim for good.
        if claim.selected_node and not claim.bound and not pod.gated:
            yield WaitingForVolume(claim.selected_node, claim.key)
    if pod.nominated:
        yield Nominated(pod.nominated)


def _holds(snapshot: ClusterSnapshot, sandbox: Sandbox, pod: Pod, held: Reservation) -> bool:
    if isinstance(held, Nominated):
        # The scheduler waits for ever for a victim that does not go, and preempts no other.
        others = snapshot.view.pods_by_node[held.node].values()
        if not any(other.deleting and not _is_in_grace(snapshot, other) for other in others):
            return True
    return sandbox.local_blocker(pod, held.node) is None


def departing(snapshot: ClusterSnapshot) -> list[Pod]:
    """The terminating pods whose room will be free. A DaemonSet's goes to its successor."""
    view = snapshot.view
    return [
        pod
        for pod in view.terminating_pods.values()
        if pod.node and not view.shapes[pod.shape].belongs_to_node and _is_in_grace(snapshot, pod)
    ]


def _is_in_grace(snapshot: ClusterSnapshot, pod: Pod) -> bool:
    return pod.deleting is not None and not snapshot.clock.has_passed(pod.deleting + CLEANUP_TIME)
