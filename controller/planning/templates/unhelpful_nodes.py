"""Notices a new node that cannot run the pods it was bought for."""

from collections.abc import Iterator
from dataclasses import replace

from controller.model.events.promises import NodeDidNotHelp
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.templates.declared import contradiction
from controller.planning.templates.template import templates_of
from controller.scheduling.sandbox import Sandbox

TWIN = "twin:"


def unhelpful_nodes(snapshot: ClusterSnapshot, group: NodeGroup) -> Iterator[NodeDidNotHelp]:
    view, delivery = snapshot.view, group.record.last_delivery
    if delivery is None or (node := view.nodes.get(delivery.node)) is None:
        return
    ordered_for = set(delivery.shapes) - group.record.unhelpful.keys()
    unbound = (pod for pod in view.unbound_pods.values() if pod.shape in ordered_for)
    waiting = {pod.shape: pod for pod in unbound if not snapshot.error_on_pod(pod)}
    if not waiting:
        return

    # An empty twin, because other pods that got there first say nothing about the group.
    twin, sandbox = templates_of(snapshot).twin_of(node, group), Sandbox(view)
    sandbox.add_node(twin.named(TWIN), twin.daemon_pods)
    declared = group.settings.template_source == "declared"
    mismatch = contradiction(snapshot, group) if declared else None
    for shape, pod in waiting.items():
        if sandbox.pod_blocker(pod):
            continue
        # A pod's own volumes can rule out a node that suits the others of its shape.
        cause = sandbox.local_blocker(replace(pod, claims=(), ephemeral_claims=()), TWIN)
        if not cause and mismatch and sandbox.blocker(pod, TWIN):
            # It came up in another zone than declared, say, which suits neither volume nor spread.
            cause = mismatch
        if cause:
            workload = view.shapes[shape].workload
            yield NodeDidNotHelp(delivery.promise, group.key, node.key, shape, workload, cause)
