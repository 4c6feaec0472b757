"""Pending pods that need no new node, since other pods are about to make way."""

from collections.abc import Callable

from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.model.reasons.scale_up import RoomBeingFreed, WillPreempt
from controller.planning.demand.pending_pods import Batch
from controller.planning.scale_up.binpacking import Placements, pack
from controller.planning.scale_up.reservations import departing
from controller.planning.scale_up.supply import Supply
from controller.planning.scale_up.verdicts import Verdicts
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.pods import expendable_shapes


def await_freed_room(
    snapshot: ClusterSnapshot, supply: Supply, batches: list[Batch], verdicts: Verdicts
) -> list[Batch]:
    """Returns the pods that still have no room."""
    view, sandbox = snapshot.view, supply.sandbox

    def seat(waiting: list[Batch], going: list[Pod], reason: Callable[[str], Reason]) -> None:
        # A grace period can last for hours, and other pods can keep getting there first.
        patience = snapshot.settings.max_node_provision_time
        patient = [
            [pod for pod in batch if not snapshot.clock.has_passed(pod.created + patience)]
            for batch in _unplaced(supply, waiting if going else [])
        ]
        placed: Placements = {}
        for pod in going if any(patient) else ():
            sandbox.unplace(pod)
        pack(sandbox, filter(None, patient), [*supply.free, *supply.promised], placed)
        for name, pods in placed.items():
            verdicts.decline(pods, reason(name))

    if batches:
        seat(batches, departing(snapshot), RoomBeingFreed)
    if batches and supply.leaving:
        # A node that is leaving is still a spread domain, and no preemption helps until it is gone.
        shapes = view.shapes
        held_up = [b for b in batches if shapes[b[0].shape].spread and shapes[b[0].shape].preempts]
        keys = expendable_shapes(view, snapshot.settings) if held_up else ()
        seat(
            held_up, [pod for key in keys for pod in view.pods_by_shape[key].values()], WillPreempt
        )
    return _unplaced(supply, batches)


def _unplaced(supply: Supply, batches: list[Batch]) -> list[Batch]:
    left = ([pod for pod in batch if not supply.sandbox.is_placed(pod)] for batch in batches)
    return [batch for batch in left if batch]
