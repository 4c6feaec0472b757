"""Packs pods onto nodes that are in the sandbox already."""

from collections.abc import Hashable, Iterable, Sequence

from controller.model.facts.pods import Pod, Shape
from controller.model.facts.selectors import Amounts
from controller.model.reason import Reason
from controller.planning.demand.units import PodDemand
from controller.planning.scale_up.supply import Supply
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.scheduling.first_fit import FirstFit
from controller.scheduling.sandbox import Sandbox

Batch = list[Pod]
"""Pods that are interchangeable as far as scheduling goes. Never empty."""
Placements = dict[str, list[Pod]]
"""By node name."""


def batches_of(
    snapshot: ClusterSnapshot, supply: Supply, demand: PodDemand
) -> tuple[list[Batch], list[tuple[Pod, Reason]]]:
    """The pods to pack, in the order of packing, and those that must not get a node, with why."""
    sandbox, shapes = supply.sandbox, supply.sandbox.view.shapes
    wanting, batches, blocked = [], [], []
    for pod in demand.pods:
        reason = snapshot.error_on_pod(pod) or supply.reserved.get(pod.key)
        if reason := reason or demand.blocker(pod, shapes[pod.shape]):
            blocked.append((pod, reason))
        else:
            wanting.append(pod)
    for batch in sorted(
        interchangeable(sandbox, wanting),
        key=lambda pods: _rank(shapes[pods[0].shape], sandbox.needs(pods[0])),
    ):
        if reason := sandbox.pod_blocker(batch[0]):
            blocked += [(pod, reason) for pod in batch]
        else:
            batches.append(batch)
    return batches, blocked


def interchangeable(sandbox: Sandbox, pods: Iterable[Pod]) -> list[Batch]:
    by_kind: dict[Hashable, Batch] = {}
    for pod in pods:
        by_kind.setdefault(sandbox.equivalence_key(pod), []).append(pod)
    return [*by_kind.values()]


def _rank(shape: Shape, needs: Amounts) -> tuple[int, int, int, int]:
    """Most important first, then largest first, which packs tightest."""
    devices = sum(amount for name, amount in needs.items() if "/" in name)
    cpu, memory = shape.requests.get("cpu", 0), shape.requests.get("memory", 0)
    return -shape.priority, -devices, -cpu, -memory


def pack(
    sandbox: Sandbox, batches: Iterable[Batch], nodes: Sequence[str], placed: Placements
) -> list[Batch]:
    """First fit. Adds to `placed`, and returns the pods that found no room."""
    batches = [*batches]
    search = FirstFit(sandbox, sandbox.with_cpu_for_any((each[0] for each in batches), nodes))
    left = [pack_batch(search, batch, placed) for batch in batches]
    # One pod's place can make room for another: it evens out a spread, or is a wanted neighbour.
    progress = True
    while progress:
        progress = False
        for index, batch in enumerate(left):
            if batch and sandbox.is_relational(batch[0]):
                left[index] = pack_batch(search, batch, placed)
                progress |= len(left[index]) < len(batch)
    return [batch for batch in left if batch]


def pack_batch(search: FirstFit, pods: Batch, placed: Placements) -> list[Pod]:
    while pods and (name := search.first_fit(pods[0])):
        count = search.sandbox.fill(pods, name)
        placed.setdefault(name, []).extend(pods[:count])
        pods = pods[count:]
    return pods


def cover(supply: Supply, batches: list[Batch], nodes: list[str]) -> tuple[Placements, list[Batch]]:
    """Packs onto free and then promised capacity.

    First fit depends on order, and may fail to find again the packing that the nodes were bought
    for. So before any pod is left over, that packing gets its turn.
    """
    sandbox, start = supply.sandbox, supply.sandbox.mark()
    placed: Placements = {}
    left = pack(sandbox, batches, nodes, placed)
    if not left or not any(upcoming.planned for upcoming in supply.promised.values()):
        return placed, left

    unplaced = sum(map(len, left))
    sandbox.rollback(start)
    placed = {}
    left = pack(sandbox, _as_planned(supply, batches, placed), nodes, placed)
    if sum(map(len, left)) <= unplaced:
        return placed, left

    sandbox.rollback(start)
    placed = {}
    return placed, pack(sandbox, batches, nodes, placed)


def _as_planned(supply: Supply, batches: list[Batch], placed: Placements) -> list[Batch]:
    """Goes by shape, so it holds for pods that were recreated.

    Rules between pods are not checked again: they held in the order of the original packing.
    """
    left = [list(reversed(batch)) for batch in batches]
    by_shape: dict[str, list[Batch]] = {}
    for batch in left:
        by_shape.setdefault(batch[0].shape, []).append(batch)
    for name, upcoming in supply.promised.items():
        for load in upcoming.planned:
            wanted = load.count
            for batch in by_shape.get(load.shape, ()):
                while wanted and batch and not supply.sandbox.local_blocker(batch[-1], name):
                    supply.sandbox.place(batch[-1], name)
                    placed.setdefault(name, []).append(batch.pop())
                    wanted -= 1
    return [list(reversed(batch)) for batch in left if batch]
