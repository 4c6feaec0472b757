"""What holds consolidation back for the time being. An estimate of savings ignores all of it."""

from collections.abc import Container
from datetime import timedelta

from controller.model.backoff import exponential_backoff
from controller.model.reason import Reason
from controller.model.reasons import consolidation as reasons
from controller.planning.disruption.blockers.nodes import recently_spared
from controller.planning.disruption.candidates import Candidate
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import MemberState
from controller.planning.snapshot.pods import is_empty
from controller.planning.snapshot.replicas import missing_replicas
from controller.state.changes import Change

LEAD_TIME = timedelta(minutes=10)
"""A window must stay open this long, or nodes would be bought for drains that cannot begin."""
MOST_SETBACKS = 2
FIRST_PAUSE = timedelta(minutes=30)
LONGEST_PAUSE = timedelta(hours=24)


def node_blocker(snapshot: ClusterSnapshot, candidate: Candidate) -> Reason | None:
    settings, node = candidate.group.settings, candidate.node
    if not settings.consolidate:
        return reasons.ConsolidationOff()
    if spared := recently_spared(snapshot, candidate.machine):
        return spared
    changed = snapshot.ledger.consolidation.pods_changed.get(node.key, node.created)
    until = changed + settings.consolidation_cooldown
    if not snapshot.clock.has_passed(until):
        return reasons.PodsChangedLately(until)
    shapes, missing = snapshot.view.shapes, snapshot.memo(missing_replicas)
    for pod in snapshot.view.pods_by_node[node.key].values() if missing else ():
        if missing.get(owner := shapes[pod.shape].controller, 0) < 0:
            return reasons.ScalingIn(owner)
    return None


def start_blocker(snapshot: ClusterSnapshot) -> Reason | None:
    """Why no replacement may begin."""
    if (setbacks := snapshot.ledger.consolidation.setbacks) >= MOST_SETBACKS:
        return reasons.ReplacementsWentWrong(setbacks)
    # More than can drain at once would only keep their new nodes waiting.
    others = [each for each in snapshot.ledger.changes.replacements if not _hangs(each)]
    if others and len(others) >= snapshot.settings.max_drain_parallelism:
        return reasons.AnotherReplacement(others[0].id)
    # Our own drains soon end, and scale-down begins no other while a replacement waits.
    ours = snapshot.ledger.changes.fenced_nodes()
    return (
        _after_failures(snapshot)
        or _unplanned(snapshot)
        or _outside_windows(snapshot, LEAD_TIME)
        or _over_budget(snapshot, ours)
    )


def drain_blocker(snapshot: ClusterSnapshot, candidate: Candidate) -> Reason | None:
    """Why a replacement that has begun may not drain its next node."""
    if not candidate.group.settings.consolidate:
        return reasons.ConsolidationOff()
    return _outside_windows(snapshot, timedelta(0)) or _over_budget(snapshot)


def _after_failures(snapshot: ClusterSnapshot) -> Reason | None:
    """Where Jobs or prices change all the time, no setback is remembered for long."""
    failures = snapshot.ledger.consolidation.failures
    if len(failures) < MOST_SETBACKS:
        return None
    pause = exponential_backoff(FIRST_PAUSE, len(failures) - MOST_SETBACKS, LONGEST_PAUSE)
    until = failures[-1] + pause
    return None if snapshot.clock.has_passed(until) else reasons.BoughtInVain(until)


def _hangs(change: Change) -> bool:
    """A deletion can hang for ever. If its node still has pods, the budgets count that."""
    waits = (wait for removal in change.removals for wait in removal.waits.values())
    return not change.waiting and any(wait.stuck for wait in waits)


def _unplanned(snapshot: ClusterSnapshot) -> Reason | None:
    """Nodes that are coming for no pod, which the search would buy a second time.

    They are a probe's, or those of a replacement that is undone or whose log is lost.
    """
    changes = snapshot.ledger.changes.replacements
    planned = {launch.id for change in changes if change.waiting for launch in change.launches}
    for group in snapshot.node_groups:
        for promise in group.record.promises:
            # A rollout's only replace others. A group that has failed is asked for one at a time.
            is_rollout = group.is_rolling and not promise.nodes
            is_planned = promise.id in planned and not group.record.has_failed
            has_use = any(promise.nodes) or is_rollout or is_planned
            if not (has_use or promise.broken or promise.held):
                return reasons.UnplannedNodesComing(group.key)
    return None


def _outside_windows(snapshot: ClusterSnapshot, lead: timedelta) -> Reason | None:
    windows, now = snapshot.settings.consolidation_window, snapshot.now
    if not windows or all(any(each.end(time) for each in windows) for time in (now, now + lead)):
        return None
    opens = min(filter(None, (each.next_start(now) for each in windows)), default=None)
    if opens:
        snapshot.clock.has_passed(opens)
    return reasons.OutsideWindows(opens)


def _over_budget(snapshot: ClusterSnapshot, besides: Container[str] = ()) -> Reason | None:
    """Whoever has disrupted them, as in a rollout."""
    members = [member for group in snapshot.node_groups for member in group.members if member.node]
    disrupted = sum(
        member.state is MemberState.UNREADY
        or (member.state is MemberState.LEAVING and not is_empty(snapshot, member.node))
        for member in members
        if member.node and member.node.key not in besides
    )
    allowed = snapshot.settings.consolidation_budget.of(len(members))
    return reasons.TooManyDisrupted(disrupted, allowed) if disrupted >= allowed else None
