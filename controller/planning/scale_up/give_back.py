"""Takes out of a basket the nodes that a later round has made needless.

A large node that is bought for one large pod may have room for pods that had got small nodes. The
scheduler would use that room, and leave a small node empty.
"""

from collections.abc import Hashable

from controller.model.facts.pods import Pod, Shape
from controller.model.names import HOSTNAME_LABEL
from controller.planning.demand.pending_pods import Batch
from controller.planning.scale_up.basket import Basket
from controller.planning.scale_up.companions import parties
from controller.scheduling.sandbox import Sandbox
from controller.state.view import View

MOST_NODES_ASKED = 500_000


def give_back(view: View, sandbox: Sandbox, basket: Basket, batches: list[Batch]) -> None:
    if len(basket.counts) < 2:
        return
    # Where these are was a condition for where others went, so they stay.
    staying: set[Hashable] = {
        sandbox.equivalence_key(batch[0])
        for party in parties(view, sandbox, batches)
        for batch in party.batches
        if party.has_followers or _holds_others_up(view.shapes[batch[0].shape])
    }
    asked = 0
    for name in [*reversed(basket.nodes)]:
        pods = basket.placed.get(name, [])
        if asked > MOST_NODES_ASKED or any(sandbox.equivalence_key(pod) in staying for pod in pods):
            continue
        start, moves = sandbox.mark(), list[tuple[Pod, str]]()
        sandbox.remove_node(name)
        for pod in pods:
            asked += len(basket.nodes)
            if not (target := sandbox.first_fit(pod, basket.nodes)):
                break
            sandbox.place(pod, target)
            moves.append((pod, target))
        if len(moves) < len(pods):
            sandbox.rollback(start)
            if not moves:
                # It had all the spare room to choose from, so others like it need not ask.
                staying.add(sandbox.equivalence_key(pods[0]))
            continue
        basket.counts[basket.nodes.pop(name)] -= 1
        del basket.placed[name]
        for pod, target in moves:
            basket.placed[target].append(pod)


def _holds_others_up(shape: Shape) -> bool:
    """A spread over hosts does not: its domain goes with the node, and no other gets emptier."""
    return bool(shape.affinity) or any(
        rule.term.topology_key != HOSTNAME_LABEL or rule.min_domains > 1 for rule in shape.spread
    )
