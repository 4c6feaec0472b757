"""Pods that wait for a group which has been set aside, so that its nodes cannot be simulated."""

from collections import Counter
from collections.abc import Iterator

from controller.model.facts.pods import Pod
from controller.planning.demand.pending_pods import Batch
from controller.planning.scale_up.supply import UpcomingNode
from controller.planning.scale_up.verdicts import Verdicts
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.state.growth import Promise, covered_gist


def await_ignored_groups(
    snapshot: ClusterSnapshot, batches: list[Batch], verdicts: Verdicts
) -> list[Batch]:
    """Returns the pods that no such group has promised a node.

    This reads the ledger alone, since anything that is worked out from the group may raise again.
    """
    for group, promise in _promises(snapshot):
        waiting = _waiting_for(snapshot, promise, batches)
        verdicts.cover([*waiting.values()], UpcomingNode(group, promise.id, promise.held, ()))
        left = ([pod for pod in batch if pod.key not in waiting] for batch in batches)
        batches = [batch for batch in left if batch]
    return batches


def _promises(snapshot: ClusterSnapshot) -> Iterator[tuple[str, Promise]]:
    ledger = snapshot.state.ledger
    for key in sorted(ledger.set_aside.groups):
        for promise in ledger.growth.of(key).promises if snapshot.ignores("group", key) else ():
            if not (promise.broken or snapshot.clock.has_passed(promise.deadline)):
                yield key, promise


def _waiting_for(
    snapshot: ClusterSnapshot, promise: Promise, batches: list[Batch]
) -> dict[str, Pod]:
    """Those that it was last found to cover, and as many of each shape as it was made for."""
    logged, gist = snapshot.state.ledger.growth.answers, covered_gist(promise.id, promise.held)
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
