"""Packs pending pods onto nodes that are in the sandbox already."""

from collections.abc import Iterable, Sequence

from controller.model.facts.pods import Pod
from controller.planning.demand.pending_pods import Batch
from controller.planning.scale_up.supply import Supply
from controller.scheduling.first_fit import FirstFit
from controller.scheduling.sandbox import Sandbox

Placements = dict[str, list[Pod]]
"""By node name."""


def pack(
    sandbox: Sandbox, batches: Iterable[Batch], nodes: Sequence[str], placed: Placements
) -> list[Batch]:
    """First fit. Adds to `placed`, and returns the pods that found no room."""
    pool = FirstFit(sandbox, nodes)
    left = [pack_batch(pool, batch, placed) for batch in batches]
    # One pod's place can make room for another: it evens out a spread, or is a wanted neighbour.
    progress = True
    while progress:
        progress = False
        for index, batch in enumerate(left):
            if batch and sandbox.is_relational(batch[0]):
                left[index] = pack_batch(pool, batch, placed)
                progress |= len(left[index]) < len(batch)
    return [batch for batch in left if batch]


def pack_batch(pool: FirstFit, pods: Batch, placed: Placements) -> list[Pod]:
    while pods and (name := pool.first_fit(pods[0])):
        count = pool.sandbox.fill(pods, name)
        placed.setdefault(name, []).extend(pods[:count])
        pods = pods[count:]
    return pods


def cover(supply: Supply, batches: list[Batch]) -> tuple[Placements, list[Batch]]:
    """Packs onto free and then promised capacity.

    First fit depends on order, and may fail to find again the packing that the nodes were bought
    for. So before any pod is left over, that packing gets its turn.
    """
    sandbox, nodes = supply.sandbox, [*supply.free, *supply.promised]
    start = sandbox.mark()
    placed: Placements = {}
    left = pack(sandbox, batches, nodes, placed)
    if not left or not any(arrival.planned for arrival in supply.promised.values()):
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
    for name, arrival in supply.promised.items():
        for load in arrival.planned:
            wanted = load.count
            for batch in by_shape.get(load.shape, ()):
                while wanted and batch and not supply.sandbox.local_blocker(batch[-1], name):
                    supply.sandbox.place(batch[-1], name)
                    placed.setdefault(name, []).append(batch.pop())
                    wanted -= 1
    return [list(reversed(batch)) for batch in left if batch]
