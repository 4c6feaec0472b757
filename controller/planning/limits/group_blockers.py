"""What forbids a write to a group, and what further forbids it to grow."""

from collections.abc import Iterator
from datetime import timedelta

from controller.model.events.groups import GroupAssessed
from controller.model.facts.groups import Cluster, Group
from controller.model.names import OUR_PAUSE
from controller.model.reason import Reason
from controller.model.reasons.limits import (
    BackingOff,
    ClusterMissing,
    NoReadyNodes,
    Paused,
    PoolNotFilled,
    ReplicasContested,
    RolloutStalled,
    TopologyOwnsReplicas,
    WriteUnfinished,
)
from controller.model.reasons.templates import NoTemplate
from controller.planning.limits import reverts
from controller.planning.limits.health import ill_health
from controller.planning.snapshot import paused_rollout, taints
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.templates.declared import awaits_template, contradiction
from controller.planning.templates.template import templates_of

WRITE_PATIENCE = timedelta(seconds=30)
"""Pods wait this long for a group's turn to be written, before they go to another."""


def pause_of(group: Group, cluster: Cluster | None) -> Paused | None:
    if cluster and cluster.paused:
        return Paused("cluster")
    return Paused("annotation") if group.pause not in (None, OUR_PAUSE) else None


def write_blocker(snapshot: ClusterSnapshot, group: Group) -> Reason | None:
    """Why the group may be neither grown nor shrunk."""
    if blocker := group.excluded or snapshot.error_on_group(group.key):
        return blocker
    if blocker := snapshot.pairing.blocker(group.cluster):
        return blocker
    cluster = snapshot.view.clusters.get(group.cluster)
    if cluster is None:
        return ClusterMissing(group.cluster)
    if paused := pause_of(group, cluster):
        return paused
    if group.topology_entry and group.topology_entry in cluster.fixed_replicas:
        return TopologyOwnsReplicas(cluster.key, group.topology_entry)
    return reverts.short_hold(snapshot.groups[group.key].record.reverts, snapshot.clock)


def growth_blocker(snapshot: ClusterSnapshot, group: Group) -> Reason | None:
    blocker = write_blocker(snapshot, group)
    if blocker and not isinstance(blocker, ReplicasContested):
        return blocker
    node_group = snapshot.groups[group.key]
    if blocker := reverts.hold(node_group.record.reverts, snapshot.clock):
        return blocker
    if blocker := _stalled_rollout(node_group) or _still_retrying(snapshot, node_group):
        return blocker
    # If new nodes fail as well, their promises break and the group backs off.
    if blocker := ill_health(node_group, excuse_unreachable=True):
        return blocker
    if paused := paused_rollout.growth_blocker(node_group):
        return paused
    backoff = node_group.record.backoff
    if backoff and not snapshot.clock.has_passed(backoff.until):
        return BackingOff(backoff.until, backoff.cause)
    if unfilled := _unfilled_pool(node_group):
        return unfilled
    if (write := node_group.write_under_way) and snapshot.clock.has_passed(
        write.since + WRITE_PATIENCE
    ):
        return WriteUnfinished(write.decision)
    nodes = snapshot.view.nodes.values()
    if not snapshot.settings.scale_up_from_zero and not any(map(taints.is_ready, nodes)):
        return NoReadyNodes()
    template = templates_of(snapshot).of(node_group)
    return template if isinstance(template, NoTemplate) else None


def _still_retrying(snapshot: ClusterSnapshot, group: NodeGroup) -> BackingOff | None:
    """A second Machine for the same pods would come at the same moment as the first."""
    for promise in reversed(group.record.promises):
        if promise.broken and (until := group.may_come_until(promise)):
            return BackingOff(until, promise.broken)
    return None


def _unfilled_pool(group: NodeGroup) -> PoolNotFilled | None:
    """Its overdue slots stay. More of them would all be filled once the stock returns."""
    instances = len(group.spec.provider_ids)
    if group.spec.kind != "MachinePool" or instances >= group.replicas:
        return None
    is_overdue = any(promise.broken and promise.vacancies for promise in group.record.promises)
    return PoolNotFilled(instances, group.replicas) if is_overdue else None


def _stalled_rollout(group: NodeGroup) -> RolloutStalled | None:
    """More replicas would only make more Machines from the template that does not work."""
    broken = [promise for promise in group.record.promises if promise.broken]
    for key in (key for promise in broken if group.is_rolling for key in promise.machines):
        member = group.by_key.get(key)
        updating = member and member.machine and member.machine.updating
        if member and member.current and member.waiting_for and not updating:
            return RolloutStalled(key, member.waiting_for)
    return None


def assessment_of(snapshot: ClusterSnapshot, group: Group) -> GroupAssessed:
    warnings = list(group.mistakes)
    node_group = snapshot.groups.get(group.key)
    declared = (
        node_group and not group.excluded and node_group.settings.template_source == "declared"
    )
    if node_group and declared and (mismatch := contradiction(snapshot, node_group)):
        warnings.append(mismatch)
    record = snapshot.state.ledger.growth.of(group.key)
    undone = (
        reverts.warning(each, snapshot.clock) for each in (record.reverts, record.restorations)
    )
    warnings += [*filter(None, undone)][:1]
    return GroupAssessed(group.key, growth_blocker(snapshot, group), tuple(warnings))


def assess(snapshot: ClusterSnapshot) -> Iterator[GroupAssessed]:
    """The groups whose assessment differs from the one last logged."""
    for key, group in sorted(snapshot.view.groups.items()):
        is_judged = not group.excluded and not snapshot.error_on_group(key)
        if is_judged and awaits_template(group, snapshot.view):
            continue
        current = assessment_of(snapshot, group)
        logged = snapshot.state.ledger.growth.of(key).assessment or GroupAssessed(key, None, ())
        if _gist(current) != _gist(logged):
            yield current


def _gist(assessment: GroupAssessed) -> object:
    return assessment.blocker and assessment.blocker.gist(), [w.gist() for w in assessment.warnings]
