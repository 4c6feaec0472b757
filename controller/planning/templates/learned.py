"""Learns what a group's nodes really offer, from the newest node that is a good sample."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

from controller.model.events.groups import NodeShape, ShapeLearned
from controller.model.facts.nodes import Node
from controller.model.facts.pods import DaemonSet, Shape
from controller.model.facts.selectors import Amounts
from controller.model.facts.storage import CsiNode
from controller.model.names import HOSTNAME_LABEL
from controller.planning.snapshot import taints
from controller.planning.snapshot.clock import PassClock
from controller.planning.snapshot.members import Member, MemberState
from controller.planning.snapshot.node_group import NodeGroup
from controller.scheduling.sandbox import admits
from controller.state.view import View

DAEMON_ARRIVAL = timedelta(minutes=1)
"""On a younger node, a DaemonSet's pod that is absent may simply not have come yet."""


def is_good_sample(member: Member) -> bool:
    return bool(
        member.node
        and member.current
        and member.state is MemberState.USABLE
        and not member.waiting_for
        and not member.node.cordoned
        and not taints.is_fenced(member.node)
    )


def newest_good_sample(group: NodeGroup) -> Member | None:
    return next(filter(is_good_sample, reversed(group.members)), None)


def shape_of(node: Node, group: NodeGroup, view: View) -> NodeShape:
    """The node as it is, with every DaemonSet presumed to run there."""
    shapes = [view.shapes[pod.shape] for _, pod in sorted(view.pods_by_node[node.key].items())]
    csi_node = view.all(CsiNode).get(node.key)
    return NodeShape(
        labels={key: value for key, value in node.labels.items() if key != HOSTNAME_LABEL},
        taints=taints.lasting(node.taints, group.settings),
        capacity=node.capacity,
        allocatable=node.allocatable,
        volume_limits=csi_node.limits if csi_node else {},
        static_pods=tuple(shape for shape in shapes if _is_static(shape)),
        absent_daemons=(),
        born_with_taints=False,
        daemon_excess=_daemon_excess(shapes, group, view),
    )


def _daemon_excess(running: list[Shape], group: NodeGroup, view: View) -> dict[str, Amounts]:
    daemon_sets, known = view.all(DaemonSet), group.record.learned
    # What is known stands for a pod that is missing from this node just now.
    excess = dict(known.shape.daemon_excess) if known else {}
    for shape in running:
        if daemon_set := daemon_sets.get(shape.controller):
            excess[daemon_set.key] = dict(
                Counter(shape.requests) - Counter(daemon_set.shape.requests)
            )
    return {key: more for key, more in sorted(excess.items()) if more and key in daemon_sets}


def _is_static(shape: Shape) -> bool:
    return shape.mirror or (shape.daemon and not shape.controller.startswith("DaemonSet/"))


def learn_shape(group: NodeGroup, view: View, clock: PassClock) -> ShapeLearned | None:
    """What the group's newest node adds to what is known, if anything.

    An older node overrules a newer one only by what it has gained since that one went. Otherwise a
    node that was bought in vain and removed would take its lesson with it, and be bought again.
    """
    sample = newest_good_sample(group)
    known = group.record.learned
    if sample is None or sample.node is None or group.settings.template_source == "declared":
        return None
    node, edited = sample.node, group.record.edited
    if edited and node.created <= edited:
        return None
    if known and node.created < known.node_created and node.key not in group.record.enriched:
        return None

    shape = shape_of(node, group, view)
    newborn = any(sample.key in promise.machines for promise in group.record.promises)
    if newborn:
        shape = replace(shape, born_with_taints=True)
    else:
        shape = _without_one_off_taints(shape, group, known)
    if clock.now - node.created >= DAEMON_ARRIVAL and not newborn:
        absent = _absent_daemons(node, view)
        if known:
            absent = tuple(key for key in absent if key in known.shape.absent_daemons)
        shape = replace(shape, absent_daemons=absent)
    if known and not shape.volume_limits:
        # A CSI driver registers after its node does.
        shape = replace(shape, volume_limits=known.shape.volume_limits)

    if known and not edited and known.node in view.nodes and _offer(known.shape) == _offer(shape):
        return None
    return ShapeLearned(group.key, node.key, node.created, shape)


def _without_one_off_taints(
    shape: NodeShape, group: NodeGroup, known: ShapeLearned | None
) -> NodeShape:
    """A taint of the group is on all its good nodes, and was there when we first looked."""
    kept = shape.taints
    for member in group.members if kept else ():
        if member.node and is_good_sample(member):
            kept = tuple(taint for taint in kept if taint in member.node.taints)
    if known is None:
        return replace(shape, taints=kept)
    kept = tuple(taint for taint in kept if taint in known.shape.taints)
    return replace(shape, taints=kept, born_with_taints=known.shape.born_with_taints)


def _absent_daemons(node: Node, view: View) -> tuple[str, ...]:
    running = {view.shapes[pod.shape].controller for pod in view.pods_by_node[node.key].values()}
    return tuple(
        key
        for key, daemon_set in sorted(view.all(DaemonSet).items())
        if key not in running and admits(daemon_set.shape, node)
    )


def _offer(shape: NodeShape) -> tuple[NodeShape, list[object]]:
    """A mirror pod's shape names its node, so only what it requests is compared."""
    requests: list[object] = [pod.requests for pod in shape.static_pods]
    return replace(shape, static_pods=()), requests
