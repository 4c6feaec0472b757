"""Keeps the soft taint on the nodes that are unneeded, and on no others."""

from collections.abc import Container, Iterable
from datetime import timedelta

from controller.model.events.traces import SoftTaintsDecided
from controller.model.names import SOFT_TAINT
from controller.planning.disruption.blockers.nodes import paused_machine
from controller.planning.limits.group_blockers import pause_of
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.taints import has_any

RETRY_AFTER = timedelta(minutes=3)
"""The same writes are due again only if they failed, or the watch has not shown them yet."""


def soft_taints(
    snapshot: ClusterSnapshot, unneeded: Iterable[str], kept: Container[str]
) -> SoftTaintsDecided | None:
    ledger, settings = snapshot.ledger, snapshot.settings
    most = settings.max_bulk_soft_taint_count
    if settings.dry_run or not (most and settings.scale_down_enabled):
        return None
    if ledger.changes.is_soft_tainting:
        return None
    nodes, memory = snapshot.view.nodes, ledger.idleness
    # Lifting comes first: a taint on a needed node does harm, a missing one only delays.
    lift = sorted(
        name
        for name, node in nodes.items()
        if SOFT_TAINT in node.our_traces and name in kept and not snapshot.is_leaving(name)
    )[:most]
    bare = (name for name in unneeded if not has_any(nodes[name], (SOFT_TAINT,)))
    add = [name for name in bare if not _is_paused(snapshot, name)]
    intent = SoftTaintsDecided(tuple(add[: most - len(lift)]), tuple(lift))
    if not (intent.add or intent.lift):
        return None
    if last := memory.soft_tainting:
        pause = RETRY_AFTER if last.intent == intent else settings.scan_interval
        if not snapshot.clock.has_passed(last.decided + pause):
            return None
    return intent


def _is_paused(snapshot: ClusterSnapshot, name: str) -> bool:
    """A replacement outlasts a pause, and its old nodes still count as unneeded."""
    if name not in snapshot.membership:
        return False
    group, member = snapshot.membership[name]
    cluster = snapshot.view.clusters.get(group.spec.cluster)
    return bool(pause_of(group.spec, cluster) or paused_machine(snapshot, group, member))
