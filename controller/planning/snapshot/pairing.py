"""Which Cluster the Nodes we see belong to.

A kubeconfig for one cluster beside the Machines of another makes every one of those Machines look
as if it never got a node. So no group is touched until its Cluster's Machines name our Nodes.
"""

from collections import Counter
from dataclasses import dataclass

from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from controller.model.reason import Reason
from controller.model.reasons.limits import ClusterMismatch, ClusterUnproven, OtherCluster
from controller.state.view import View


@dataclass(frozen=True, slots=True)
class Pairing:
    cluster: str | None
    candidates: tuple[str, ...]
    with_node: Counter[str]
    matching: Counter[str]

    def blocker(self, cluster: str) -> Reason | None:
        if cluster == self.cluster:
            return None
        if self.cluster:
            return OtherCluster(cluster, self.cluster)
        if self.with_node[cluster] and cluster not in self.candidates:
            return ClusterMismatch(cluster, self.with_node[cluster], self.matching[cluster])
        return ClusterUnproven(cluster, self.candidates or (cluster,))


def is_same_instance(machine: Machine, node: Node) -> bool:
    """A node name alone proves little, since two clusters often use the same ones."""
    if node.cluster and node.cluster != machine.cluster:
        return False
    ours, theirs = machine.provider_id, node.provider_id
    return ours == theirs or not (ours and theirs) or ours.casefold() == theirs.casefold()


def pair(view: View) -> Pairing:
    with_node, matching, conflicting = _evidence(view)
    proven = sorted(cluster for cluster in matching if matching[cluster] > conflicting[cluster])
    if proven:
        ours = proven[0] if len(proven) == 1 else None
        return Pairing(ours, tuple(proven), with_node, matching)

    selected = sorted({group.cluster for group in view.groups.values() if not group.excluded})
    named_by_nodes = sorted({node.cluster for node in view.nodes.values() if node.cluster})
    blank = [cluster for cluster in selected if not with_node[cluster]]
    alone = len(selected) == 1 and blank and named_by_nodes in ([], selected)
    candidates = tuple(named_by_nodes if named_by_nodes not in ([], selected) else blank)
    return Pairing(selected[0] if alone else None, candidates, with_node, matching)


def _evidence(view: View) -> tuple[Counter[str], Counter[str], Counter[str]]:
    with_node: Counter[str] = Counter()
    matching: Counter[str] = Counter()
    conflicting: Counter[str] = Counter()
    for machine in view.machines.values():
        node = view.nodes.get(machine.node)
        if node:
            (matching if is_same_instance(machine, node) else conflicting)[machine.cluster] += 1
        # A node that Cluster API is deleting, or knows to be gone, is no contradiction.
        if machine.node and (node or not (machine.deleting or machine.node_deleted)):
            with_node[machine.cluster] += 1

    pools = [group for group in view.groups.values() if group.provider_ids]
    ours = {node.provider_id.casefold() for node in view.nodes.values()} if pools else set()
    for pool in pools:
        if not view.machines_by_owner[pool.key]:
            with_node[pool.cluster] += len(pool.provider_ids)
            matching[pool.cluster] += sum(found.casefold() in ours for found in pool.provider_ids)
    return with_node, matching, conflicting
