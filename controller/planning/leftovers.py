"""Finds traces that no removal accounts for: ours after a lost log, and our predecessor's."""

from collections.abc import Iterator
from datetime import timedelta

from controller.model.event import Decision
from controller.model.events.traces import GroupLeftoversFound, NodeLeftoversFound
from controller.model.facts.machines import Machine
from controller.model.names import CORDON, FENCE_TAINT, OUR_PAUSE, SOFT_TAINT
from controller.model.settings import Settings
from controller.planning.census import Census
from controller.planning.gates import write_blocker
from controller.planning.members import Standing

WATCH_LAG = timedelta(seconds=45)
"""For this long after we removed a trace, the view may still show it."""


def stale_traces(settings: Settings) -> frozenset[str]:
    """What has no business on a node that stays. Soft taints have, while they are turned on."""
    soft_taints_on = settings.scale_down_enabled and settings.max_bulk_soft_taint_count
    return frozenset((FENCE_TAINT, CORDON, *(() if soft_taints_on else (SOFT_TAINT,))))


def leftovers(census: Census) -> list[Decision]:
    if census.settings.dry_run:
        return []
    found = [*_on_groups(census), *_on_orphans(census), *_on_nodes(census)]
    tidied = census.state.ledger.removals.tidied
    return [] if found and tidied and not census.agenda.has_passed(tidied + WATCH_LAG) else found


def _is_held(machine: Machine) -> bool:
    return machine.hooked_by_us or (machine.marked_by_us and not machine.deleting)


def _on_groups(census: Census) -> Iterator[Decision]:
    """Groups that are paused, set aside, or no longer node groups, are released like any other."""
    view, ledger = census.view, census.state.ledger
    for key, group in sorted(view.groups.items()):
        is_written = ledger.growth.of(key).resize or ledger.removals.writer(key)
        if is_written or group.cluster != census.pairing.cluster:
            continue
        sets = view.sets_by_group[key]
        machines = (m for owner in (key, *sets) for m in view.machines_by_owner[owner].values())
        held = tuple(sorted({machine.key for machine in machines if _is_held(machine)}))
        has_receipt = group.receipt or any(found.receipt for found in sets.values())
        if held or has_receipt or group.pause == OUR_PAUSE:
            yield GroupLeftoversFound(group.key, group.cluster, held)


def _on_orphans(census: Census) -> Iterator[Decision]:
    """A hook on one of these would keep its group's deletion from ever finishing."""
    cluster, removals = census.pairing.cluster, census.state.ledger.removals
    if cluster is None or removals.writer(""):
        return
    held = [m.key for m in census.view.machines.values() if m.hooks and m.cluster == cluster]
    claimed = {v.machine for each in removals.under_way.values() if each.step for v in each.victims}
    orphans = tuple(
        key
        for key in held
        if census.view.machines[key].hooked_by_us
        and key not in claimed
        and _group_of(census, census.view.machines[key]) not in census.view.groups
    )
    if orphans:
        yield GroupLeftoversFound("", cluster, orphans)


def _group_of(census: Census, machine: Machine) -> str:
    owner = census.view.sets.get(machine.owner)
    return owner.group if owner else machine.owner


def _on_nodes(census: Census) -> Iterator[Decision]:
    removals, view = census.state.ledger.removals, census.view
    if any(isinstance(chore.intent, NodeLeftoversFound) for chore in removals.chores.values()):
        return
    stale, in_use = stale_traces(census.settings), removals.fenced_nodes()
    ours = tuple(
        name
        for name, node in view.nodes.items()
        if node.our_traces
        and not stale.isdisjoint(node.our_traces)
        and name not in in_use
        and not _is_leaving(census, name)
    )
    inherited = tuple(name for name in removals.inherited or () if _may_take_over(census, name))
    if ours or inherited:
        yield NodeLeftoversFound(ours, inherited)


def _is_leaving(census: Census, node: str) -> bool:
    found = census.membership.get(node)
    return found is not None and found[1].standing is Standing.LEAVING


def _may_take_over(census: Census, name: str) -> bool:
    """On a node of a group that we do not scale, the taints may be a running autoscaler's."""
    if name not in census.membership or _is_leaving(census, name):
        return False
    group = census.membership[name][0].group
    return bool(census.view.nodes[name].foreign_taints) and not write_blocker(census, group)
