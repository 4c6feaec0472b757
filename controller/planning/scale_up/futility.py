"""Notices a new node that cannot run the pods it was bought for."""

from collections.abc import Iterator
from dataclasses import replace

from controller.model.events.promises import NodeArrived, NodeDidNotHelp
from controller.model.names import HOSTNAME_LABEL
from controller.planning.census import Census
from controller.planning.templates import Template
from controller.scheduling.sandbox import Sandbox


def futile(census: Census, arrived: NodeArrived) -> Iterator[NodeDidNotHelp]:
    view, roster = census.view, census.rosters[arrived.group]
    promise, template = roster.record.promise(arrived.decision), census.templates.of(roster)
    if promise is None or not isinstance(template, Template):
        return
    planned = {load.shape for node in promise.nodes for load in node}
    waiting = {pod.shape: pod for pod in view.unbound_pods.values() if pod.shape in planned}
    if not waiting:
        return

    # An empty twin, because other pods that got there first say nothing about the group.
    node, twin = view.nodes[arrived.node], "twin:"
    sandbox = Sandbox(view)
    labels = {**node.labels, HOSTNAME_LABEL: twin}
    sandbox.add_node(replace(node, key=twin, labels=labels), template.residents)
    declared = roster.settings.template_source == "declared"
    contradiction = census.templates.contradiction(roster) if declared else None
    for shape, pod in waiting.items():
        cause = sandbox.own_misfit(pod, twin)
        if not cause and contradiction and sandbox.misfit(pod, twin):
            # It came up in another zone than declared, say, and so eases no spread.
            cause = contradiction
        if cause:
            workload = view.shapes[shape].workload
            yield NodeDidNotHelp(promise.id, roster.key, node.key, shape, workload, cause)
