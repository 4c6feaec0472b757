"""Holds back nodes that are of use only if a group that has failed now delivers.

With one zone out of stock, each retry there would make room for a spread in the other zones. Their
new nodes would stay empty, go, and be bought again at the next retry.
"""

from controller.model.reasons.scale_up import AwaitsRetry
from controller.planning.scale_up.order import Order
from controller.planning.scale_up.supply import Supply


def premature_nodes(supply: Supply, order: Order) -> dict[str, AwaitsRetry]:
    sandbox = supply.sandbox
    coming = {name: node.group for name, node in supply.promised.items()}
    coming |= {name: candidate.key for name, candidate in order.nodes.items()}
    doubtful = {
        name: group
        for name, group in coming.items()
        if order.snapshot.groups[group].record.has_failed and sandbox.pods_on(name)
    }
    dependent = {
        name: order.placed[name]
        for name in (order.nodes if doubtful else ())
        if name not in doubtful and all(map(sandbox.is_relational, order.placed[name]))
    }
    if not dependent:
        return {}
    start, premature = sandbox.mark(), {}
    for name in doubtful:
        sandbox.remove_node(name)
    for pods in dependent.values():
        for pod in pods:
            sandbox.unplace(pod)
    for name, pods in dependent.items():
        if not sum(sandbox.fill([pod], name) for pod in pods):
            premature[name] = AwaitsRetry(min(doubtful.values()))
    sandbox.rollback(start)
    return premature
