"""Remembers what a group's nodes really offer, from the newest node that is a good sample."""

from dataclasses import replace
from datetime import timedelta

from controller.model.events.groups import NodeShape, ShapeLearned
from controller.model.facts.nodes import Node
from controller.model.facts.pods import DaemonSet
from controller.model.reason import Reason
from controller.model.reasons.templates import FromLearnedShape, FromLiveNode
from controller.planning.snapshot import taints
from controller.planning.snapshot.clock import PassClock
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.templates.sampled import is_good_sample, newest_good_sample, shape_of
from controller.scheduling.node_rules import admits
from controller.state.view import View

DAEMON_ARRIVAL = timedelta(minutes=1)
"""On a younger node, a DaemonSet's pod that is absent may simply not have come yet."""


def learned_shape(
    group: NodeGroup, view: View, clock: PassClock
) -> tuple[Reason, NodeShape] | None:
    """What is known of the group's nodes and where from, unless that has expired."""
    learned, lost = group.record.learned, group.record.sample_lost
    if learned is None:
        return None
    sample = newest_good_sample(group)
    if sample and sample.node and sample.node.created >= learned.node_created:
        return FromLiveNode(sample.node.key), learned.shape
    if lost and clock.now - lost >= group.settings.node_info_cache_expire_time:
        return None
    shape = learned.shape
    if not shape.born_with_taints and learned.node not in view.nodes:
        shape = replace(shape, taints=taints.lasting(group.spec.declaration.taints, group.settings))
    return FromLearnedShape(learned.node), shape


def learn_shape(group: NodeGroup, view: View, clock: PassClock) -> ShapeLearned | None:
    """What the group's newest node adds to what is known, if anything.

    An older node overrules a newer one only by what it has gained since that one went. Otherwise a
    node that was bought in vain and removed would be forgotten, and be bought again.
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

    if known and not edited and known.node in view.nodes and _is_same(known.shape, shape):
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


def _is_same(one: NodeShape, other: NodeShape) -> bool:
    """A mirror pod's shape names its node, so only what it requests is compared."""
    ours, theirs = ([pod.requests for pod in each.static_pods] for each in (one, other))
    return ours == theirs and replace(one, static_pods=()) == replace(other, static_pods=())
