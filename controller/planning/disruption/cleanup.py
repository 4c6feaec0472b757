"""Finds traces that no removal accounts for: ours after a lost log, and our predecessor's."""

from collections.abc import Iterator
from datetime import timedelta

from controller.model.event import Decision
from controller.model.events.traces import GroupLeftoversFound, NodeLeftoversFound
from controller.model.facts.machines import Machine
from controller.model.names import CORDON, FENCE_TAINT, OUR_PAUSE, SOFT_TAINT
from controller.model.settings import Settings
from controller.planning.limits.group_blockers import write_blocker
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import MemberState

WATCH_LAG = timedelta(seconds=45)
"""For this long after we removed a trace, the view may still show it."""


def stale_traces(settings: Settings) -> frozenset[str]:
    """What has no business on a node that stays. Soft taints have, while they are turned on."""
    soft_taints_on = settings.scale_down_enabled and settings.max_bulk_soft_taint_count
    return frozenset((FENCE_TAINT, CORDON, *(() if soft_taints_on else (SOFT_TAINT,))))


def leftovers(snapshot: ClusterSnapshot) -> list[Decision]:
    if snapshot.settings.dry_run:
        return []
    found = [*_on_groups(snapshot), *_on_orphans(snapshot), *_on_nodes(snapshot)]
    tidied = snapshot.state.ledger.removals.tidied
    return [] if found and tidied and not snapshot.clock.has_passed(tidied + WATCH_LAG) else found


def _is_held(machine: Machine) -> bool:
    return machine.hooked_by_us or (machine.marked_by_us and not machine.deleting)


def _on_groups(snapshot: ClusterSnapshot) -> Iterator[Decision]:
    """Groups that are paused, set aside, or no longer node groups, are released like any other."""
    view, ledger = snapshot.view, snapshot.state.ledger
    for key, group in sorted(view.groups.items()):
        is_written = ledger.growth.of(key).resize or ledger.removals.writer(key)
        if is_written or group.cluster != snapshot.pairing.cluster:
            continue
        sets = view.sets_by_group[key]
        machines = (m for owner in (key, *sets) for m in view.machines_by_owner[owner].values())
        held = tuple(sorted({machine.key for machine in machines if _is_held(machine)}))
        has_receipt = group.receipt or any(found.receipt for found in sets.values())
        if held or has_receipt or group.pause == OUR_PAUSE:
            yield GroupLeftoversFound(group.key, group.cluster, held)


def _on_orphans(snapshot: ClusterSnapshot) -> Iterator[Decision]:
    """A hook on one of these would keep its group's deletion from ever finishing."""
    cluster, removals = snapshot.pairing.cluster, snapshot.state.ledger.removals
    if cluster is None or removals.writer(""):
        return
    held = [m.key for m in snapshot.view.machines.values() if m.hooks and m.cluster == cluster]
    claimed = {v.machine for each in removals.under_way.values() if each.step for v in each.victims}
    orphans = tuple(
        key
        for key in held
        if snapshot.view.machines[key].hooked_by_us
        and key not in claimed
        and _group_of(snapshot, snapshot.view.machines[key]) not in snapshot.view.groups
    )
    if orphans:
        yield GroupLeftoversFound("", cluster, orphans)


def _group_of(snapshot: ClusterSnapshot, machine: Machine) -> str:
    owner = snapshot.view.sets.get(machine.owner)
    return owner.group if owner else machine.owner


def _on_nodes(snapshot: ClusterSnapshot) -> Iterator[Decision]:
    removals, view = snapshot.state.ledger.removals, snapshot.view
    if any(isinstance(chore.intent, NodeLeftoversFound) for chore in removals.chores.values()):
        return
    stale, in_use = stale_traces(snapshot.settings), removals.fenced_nodes()
    ours = tuple(
        name
        for name, node in view.nodes.items()
        if node.our_traces
        and not stale.isdisjoint(node.our_traces)
        and name not in in_use
        and not _is_leaving(snapshot, name)
    )
    inherited = tuple(name for name in removals.inherited or () if _may_take_over(snapshot, name))
    if ours or inherited:
        yield NodeLeftoversFound(ours, inherited)


def _is_leaving(snapshot: ClusterSnapshot, node: str) -> bool:
    found = snapshot.membership.get(node)
    return found is not None and found[1].state is MemberState.LEAVING


def _may_take_over(snapshot: ClusterSnapshot, name: str) -> bool:
    """On a node of a group that we do not scale, the taints may be a running autoscaler's."""
    if name not in snapshot.membership or _is_leaving(snapshot, name):
        return False
    group = snapshot.membership[name][0].spec
    return bool(snapshot.view.nodes[name].foreign_taints) and not write_blocker(snapshot, group)
