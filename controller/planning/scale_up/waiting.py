"""Pods that fit on no node in the sandbox, and that should wait rather than get a new one.

Both functions return the pods that still need a node.
"""

from collections import Counter
from collections.abc import Callable

from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.model.reasons.scale_up import RoomBeingFreed, WillPreempt
from controller.planning.scale_up.answers import PodAnswers
from controller.planning.scale_up.binpacking import Batch, Placements, pack
from controller.planning.scale_up.reservations import departing
from controller.planning.scale_up.supply import Supply, UpcomingNode
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.pods import expendable_shapes
from controller.state.growth import Promise, covered_gist


def await_ignored_groups(
    snapshot: ClusterSnapshot, batches: list[Batch], answers: PodAnswers
) -> list[Batch]:
    """A group that has been set aside cannot be simulated, but its promises still count.

    This reads the ledger alone, since anything that is worked out from the group may raise again.
    """
    ledger = snapshot.ledger
    for key in sorted(ledger.set_aside.groups):
        for promise in ledger.growth.of(key).promises if snapshot.ignores("group", key) else ():
            if not (promise.broken or snapshot.clock.has_passed(promise.deadline)):
                waiting = _waiting_for(snapshot, promise, batches)
                answers.cover([*waiting.values()], UpcomingNode(key, promise.id, promise.held, ()))
                left = ([pod for pod in batch if pod.key not in waiting] for batch in batches)
                batches = [batch for batch in left if batch]
    return batches


def _waiting_for(
    snapshot: ClusterSnapshot, promise: Promise, batches: list[Batch]
) -> dict[str, Pod]:
    """The pods that the promise last covered, and as many of each shape as it was made for."""
    logged, gist = snapshot.ledger.growth.answers, covered_gist(promise.id, promise.held)
    pods = [pod for batch in batches for pod in batch]
    found = {pod.key: pod for pod in pods if pod.key in logged and logged[pod.key].gist == gist}
    room = Counter[str]()
    # The nodes that have arrived took the first plans.
    for node in promise.nodes[::-1][: promise.outstanding]:
        room.update({load.shape: load.count for load in node})
    room.subtract(pod.shape for pod in found.values())
    for pod in pods:
        if pod.key not in found and room[pod.shape] > 0:
            room[pod.shape] -= 1
            found[pod.key] = pod
    return found


def await_freed_room(
    snapshot: ClusterSnapshot, supply: Supply, batches: list[Batch], answers: PodAnswers
) -> list[Batch]:
    """Other pods are about to make way, because they are terminating or will be preempted."""
    sandbox, view = supply.sandbox, supply.sandbox.view

    def unplaced(waiting: list[Batch]) -> list[Batch]:
        left = ([pod for pod in batch if not sandbox.is_placed(pod)] for batch in waiting)
        return [batch for batch in left if batch]

    def take_room(waiting: list[Batch], going: list[Pod], reason: Callable[[str], Reason]) -> None:
        # A grace period can last for hours, and other pods can keep getting there first.
        patience = snapshot.settings.max_node_provision_time
        patient = [
            [pod for pod in batch if not snapshot.clock.has_passed(pod.created + patience)]
            for batch in unplaced(waiting if going else [])
        ]
        placed: Placements = {}
        for pod in going if any(patient) else ():
            sandbox.unplace(pod)
        pack(sandbox, filter(None, patient), [*supply.free, *supply.promised], placed)
        for name, pods in placed.items():
            answers.decline(pods, reason(name))

    if batches:
        take_room(batches, departing(snapshot), RoomBeingFreed)
    if batches and supply.leaving:
        # A node that is leaving is still a spread domain, and no preemption helps until it is gone.
        shapes = view.shapes
        held_up = [b for b in batches if shapes[b[0].shape].spread and shapes[b[0].shape].preempts]
        keys = expendable_shapes(view, snapshot.settings) if held_up else ()
        victims = [pod for key in keys for pod in view.pods_by_shape[key].values()]
        take_room(held_up, victims, WillPreempt)
    return unplaced(batches)
