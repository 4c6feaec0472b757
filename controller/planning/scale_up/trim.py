"""Takes out of an order the nodes that a later round has made needless.

A large node that is bought for one large pod may have room for pods that had got small nodes. The
scheduler would use that room, and leave a small node empty.
"""

from collections.abc import Hashable

from controller.model.facts.pods import Pod, Shape
from controller.model.names import HOSTNAME_LABEL
from controller.planning.scale_up.binpacking import Batch
from controller.planning.scale_up.companions import affinity_sets
from controller.planning.scale_up.order import Order
from controller.scheduling.sandbox import Sandbox

MOST_NODES_ASKED = 500_000


def drop_needless_nodes(sandbox: Sandbox, order: Order, batches: list[Batch]) -> None:
    if len(order.counts) < 2:
        return
    # Other pods were placed on account of where these pods are, so their nodes stay.
    staying: set[Hashable] = {
        sandbox.equivalence_key(batch[0])
        for related in affinity_sets(sandbox, batches)
        for batch in related.batches
        if related.has_followers or _holds_others_up(sandbox.view.shapes[batch[0].shape])
    }
    asked = 0
    for name in [*reversed(order.nodes)]:
        pods = order.placed.get(name, [])
        if asked > MOST_NODES_ASKED or any(sandbox.equivalence_key(pod) in staying for pod in pods):
            continue
        start, moves = sandbox.mark(), list[tuple[Pod, str]]()
        sandbox.remove_node(name)
        for pod in pods:
            asked += len(order.nodes)
            if not (target := sandbox.first_fit(pod, order.nodes)):
                break
            sandbox.place(pod, target)
            moves.append((pod, target))
        if len(moves) < len(pods):
            sandbox.rollback(start)
            if not moves:
                # It had all the spare room to choose from, so others like it need not ask.
                staying.add(sandbox.equivalence_key(pods[0]))
            continue
        order.drop(name)
        for pod, target in moves:
            order.placed[target].append(pod)


def _holds_others_up(shape: Shape) -> bool:
    """A spread over hosts does not: its domain goes with the node, and no other gets emptier."""
    return bool(shape.affinity) or any(
        rule.term.topology_key != HOSTNAME_LABEL or rule.min_domains > 1 for rule in shape.spread
    )
