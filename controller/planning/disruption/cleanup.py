"""Finds traces that no removal accounts for: ours after a lost log, and Cluster Autoscaler's."""

from collections.abc import Iterator
from datetime import timedelta

from controller.model.event import Decision
from controller.model.events.traces import GroupLeftoversFound, NodeLeftoversFound
from controller.model.facts.machines import Machine
from controller.model.names import CORDON, FENCE_TAINT, OUR_PAUSE, SOFT_TAINT
from controller.model.settings import Settings
from controller.planning.limits.group_blockers import write_blocker
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.state.view import View

WATCH_LAG = timedelta(seconds=45)
"""For this long after we removed a trace, the view may still show it."""


def stale_traces(settings: Settings) -> frozenset[str]:
    """What has no business on a node that stays. Soft taints have, while they are turned on."""
    soft_taints_on = settings.scale_down_enabled and settings.max_bulk_soft_taint_count
    return frozenset((FENCE_TAINT, CORDON, *(() if soft_taints_on else (SOFT_TAINT,))))


def find_stale_traces(snapshot: ClusterSnapshot) -> list[Decision]:
    if snapshot.settings.dry_run:
        return []
    found = [*_on_groups(snapshot), *_on_orphans(snapshot), *_on_nodes(snapshot)]
    cleared = snapshot.ledger.shrinkage.traces_cleared
    if found and cleared and not snapshot.clock.has_passed(cleared + WATCH_LAG):
        return []
    return found


def _held_machines(view: View) -> list[Machine]:
    machines = view.machines.values()
    return [m for m in machines if m.hooked_by_us or (m.marked_by_us and not m.deleting)]


def _on_groups(snapshot: ClusterSnapshot) -> Iterator[Decision]:
    """Groups that are paused, set aside, or no longer node groups, are released like any other."""
    view, changes = snapshot.view, snapshot.ledger.changes
    machines = snapshot.state.derived(_held_machines, Machine)
    for key, group in sorted(view.groups.items()):
        if changes.writer(key) or group.cluster != snapshot.pairing.cluster:
            continue
        owners = {key, *view.sets_by_group[key]}
        held = tuple(sorted(each.key for each in machines if each.owner in owners))
        sets = view.sets_by_group[key].values()
        has_receipt = group.receipt or any(found.receipt for found in sets)
        if held or has_receipt or group.pause == OUR_PAUSE:
            yield GroupLeftoversFound(group.key, group.cluster, held)


def _on_orphans(snapshot: ClusterSnapshot) -> Iterator[Decision]:
    """A hook on a Machine whose group is gone would keep that deletion from ever finishing."""
    view, cluster, changes = snapshot.view, snapshot.pairing.cluster, snapshot.ledger.changes
    if cluster is None or changes.writer(""):
        return
    hooked = [m for m in snapshot.state.derived(_held_machines, Machine) if m.cluster == cluster]
    claimed = {v.machine for each in changes.removals.values() if each.step for v in each.victims}
    orphans = tuple(
        m.key
        for m in hooked
        if m.hooked_by_us and m.key not in claimed and view.group_of(m) not in view.groups
    )
    if orphans:
        yield GroupLeftoversFound("", cluster, orphans)


def _on_nodes(snapshot: ClusterSnapshot) -> Iterator[Decision]:
    ledger = snapshot.ledger
    if any(isinstance(it.intent, NodeLeftoversFound) for it in ledger.changes.cleanups.values()):
        return
    stale, in_use = stale_traces(snapshot.settings), ledger.changes.fenced_nodes()
    ours = tuple(
        name
        for name, node in snapshot.view.nodes.items()
        if node.our_traces
        and not stale.isdisjoint(node.our_traces)
        and name not in in_use
        and not snapshot.is_leaving(name)
    )
    found_at_start = ledger.shrinkage.inherited or ()
    inherited = tuple(name for name in found_at_start if _may_take_over(snapshot, name))
    if ours or inherited:
        yield NodeLeftoversFound(ours, inherited)


def _may_take_over(snapshot: ClusterSnapshot, name: str) -> bool:
    """On a node of a group that we do not scale, the taints may be a running autoscaler's."""
    if name not in snapshot.membership or snapshot.is_leaving(name):
        return False
    group = snapshot.membership[name][0].spec
    return bool(snapshot.view.nodes[name].foreign_taints) and not write_blocker(snapshot, group)
