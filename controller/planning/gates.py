"""What forbids a write to a group, and what further forbids it to grow."""

from collections.abc import Iterator
from datetime import timedelta

from controller.model.events.groups import GroupAssessed
from controller.model.facts.groups import Cluster, Group
from controller.model.names import OUR_PAUSE
from controller.model.reason import Reason
from controller.model.reasons.groups import (
    BackingOff,
    ClusterMissing,
    GroupUnhealthy,
    NoReadyNodes,
    Paused,
    PoolNotFilled,
    ReplicasContested,
    RolloutStalled,
    TopologyOwnsReplicas,
    WriteUnfinished,
)
from controller.model.reasons.templates import NoTemplate
from controller.planning import contest, paused_rollout, taints
from controller.planning.census import Census
from controller.planning.members import Standing
from controller.planning.roster import Roster

WRITE_PATIENCE = timedelta(seconds=30)
"""Pods wait this long for a group's turn to be written, before they go to another."""


def pause_of(group: Group, cluster: Cluster | None) -> Paused | None:
    if cluster and cluster.paused:
        return Paused("cluster")
    return Paused("annotation") if group.pause not in (None, OUR_PAUSE) else None


def write_blocker(census: Census, group: Group) -> Reason | None:
    """Why the group may be neither grown nor shrunk."""
    if blocker := group.excluded or census.error_on_group(group.key):
        return blocker
    if blocker := census.pairing.objection(group.cluster):
        return blocker
    cluster = census.view.clusters.get(group.cluster)
    if cluster is None:
        return ClusterMissing(group.cluster)
    if paused := pause_of(group, cluster):
        return paused
    if group.topology_entry and group.topology_entry in cluster.fixed_replicas:
        return TopologyOwnsReplicas(cluster.key, group.topology_entry)
    return contest.short_hold(census.rosters[group.key].record.reverts, census.agenda)


def growth_blocker(census: Census, group: Group) -> Reason | None:
    blocker = write_blocker(census, group)
    if blocker and not isinstance(blocker, ReplicasContested):
        return blocker
    roster = census.rosters[group.key]
    if blocker := contest.hold(roster.record.reverts, census.agenda):
        return blocker
    if blocker := _stalled_rollout(roster) or _still_retrying(census, roster):
        return blocker
    # If new nodes fail as well, their promises break and the group backs off.
    if blocker := ill_health(roster, excuse_unreachable=True):
        return blocker
    if paused := paused_rollout.growth_blocker(roster):
        return paused
    backoff = roster.record.backoff
    if backoff and not census.agenda.has_passed(backoff.until):
        return BackingOff(backoff.until, backoff.cause)
    if unfilled := _unfilled_pool(roster):
        return unfilled
    if (write := roster.write_under_way) and census.agenda.has_passed(write.since + WRITE_PATIENCE):
        return WriteUnfinished(write.decision)
    nodes = census.view.nodes.values()
    if not census.settings.scale_up_from_zero and not any(map(taints.is_ready, nodes)):
        return NoReadyNodes()
    template = census.templates.of(roster)
    return template if isinstance(template, NoTemplate) else None


def _still_retrying(census: Census, roster: Roster) -> BackingOff | None:
    """A second Machine for the same pods would come at the same moment as the first."""
    for promise in reversed(roster.record.promises):
        if promise.broken and (until := roster.may_come_until(promise)):
            return BackingOff(until, promise.broken)
    return None


def _unfilled_pool(roster: Roster) -> PoolNotFilled | None:
    """Its overdue slots stay. More of them would all be filled once the stock returns."""
    instances = len(roster.group.provider_ids)
    if roster.group.kind != "MachinePool" or instances >= roster.replicas:
        return None
    is_overdue = any(promise.broken and promise.vacancies for promise in roster.record.promises)
    return PoolNotFilled(instances, roster.replicas) if is_overdue else None


def ill_health(roster: Roster, *, excuse_unreachable: bool = False) -> GroupUnhealthy | None:
    """An instance that the cloud has taken away, or cannot supply, says nothing about the rest."""
    lost = {member.key for member in roster.having(Standing.LOST)}
    if excuse_unreachable:
        lost |= {member.key for member in roster.members if taints.is_unreachable(member.node)}
    overdue = sum(
        promise.outstanding - len(lost.intersection(promise.machines))
        for promise in roster.record.promises
        if promise.broken and not promise.is_retried
    )
    sick = (member.machine for member in roster.having(Standing.UNREADY) if member.key not in lost)
    unready = overdue + sum(not (machine and machine.failure) for machine in sick)
    size = max(roster.replicas, unready)
    tolerated = max(
        roster.settings.ok_total_unready_count,
        size * roster.settings.max_total_unready_percentage / 100,
    )
    return GroupUnhealthy(unready, size) if unready > tolerated else None


def _stalled_rollout(roster: Roster) -> RolloutStalled | None:
    """More replicas would only make more Machines from the template that does not work."""
    broken = [promise for promise in roster.record.promises if promise.broken]
    for key in (key for promise in broken if roster.is_rolling for key in promise.machines):
        member = roster.by_key.get(key)
        updating = member and member.machine and member.machine.updating
        if member and member.current and member.waiting_for and not updating:
            return RolloutStalled(key, member.waiting_for)
    return None


def assessment_of(census: Census, group: Group) -> GroupAssessed:
    warnings = list(group.mistakes)
    roster = census.rosters.get(group.key)
    declared = roster and not group.excluded and roster.settings.template_source == "declared"
    if roster and declared and (contradiction := census.templates.contradiction(roster)):
        warnings.append(contradiction)
    record = census.state.ledger.growth.of(group.key)
    undone = (
        contest.warning(each, census.agenda) for each in (record.reverts, record.restorations)
    )
    warnings += [*filter(None, undone)][:1]
    return GroupAssessed(group.key, growth_blocker(census, group), tuple(warnings))


def assess(census: Census) -> Iterator[GroupAssessed]:
    """The groups whose assessment differs from the one last logged."""
    for key, group in sorted(census.view.groups.items()):
        is_judged = not group.excluded and not census.error_on_group(key)
        if is_judged and census.templates.is_loading(group):
            continue
        current = assessment_of(census, group)
        logged = census.state.ledger.growth.of(key).assessment or GroupAssessed(key, None, ())
        if _gist(current) != _gist(logged):
            yield current


def _gist(assessment: GroupAssessed) -> object:
    return assessment.blocker and assessment.blocker.gist(), [w.gist() for w in assessment.warnings]
