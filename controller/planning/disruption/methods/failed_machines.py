"""Removes what is left of a broken promise: Machines that never became nodes, and empty slots."""

from collections.abc import Iterator

from controller.planning.disruption.method import Method, TakeBack
from controller.planning.disruption.take_back import taken_back_in_dry_run, unused_part
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup
from controller.state.growth import Promise


class FailedMachines(Method):
    def take_back(self, snapshot: ClusterSnapshot, group: NodeGroup) -> Iterator[TakeBack]:
        for promise in group.record.promises:
            if not promise.broken or taken_back_in_dry_run(snapshot, group, promise):
                continue
            if not _may_yet_serve(snapshot, group, promise):
                yield unused_part(snapshot, group, promise, promise.broken)


def _may_yet_serve(snapshot: ClusterSnapshot, group: NodeGroup, promise: Promise) -> bool:
    """While it may yet get a node, a Machine stays for pods that have no other node coming.

    A Machine that someone else asked for gets all of its time.
    """
    if not group.may_come_until(promise):
        return False
    answers = snapshot.ledger.growth.answers
    shapes = {load.shape for node in promise.nodes for load in node}
    return not promise.nodes or any(
        pod.shape in shapes and not (pod.key in answers and answers[pod.key].is_covered)
        for pod in snapshot.view.unbound_pods.values()
    )
