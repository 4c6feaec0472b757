"""Releases every Cluster of a fleet, as before an uninstall."""

import asyncio
from datetime import timedelta
from functools import partial

from controller.acting.cleanup.sweep import SweepResult
from controller.acting.live import read_all
from controller.fleet.cluster_release import release_cluster
from controller.fleet.clusters import ClusterLister
from controller.fleet.context import FleetContext
from controller.fleet.leases import FleetLeases
from controller.kube.api import ApiError
from controller.runtime.leadership import LeaseLost, uses_leases, while_held
from controller.telemetry.logs import concerning


async def release_fleet(context: FleetContext, identity: str, wait: timedelta) -> SweepResult:
    """The members, and the Clusters that left before a replica could clear up after them."""
    api, leases, total = context.management.api, FleetLeases(context, identity), SweepResult()
    try:
        members = await ClusterLister(context).read_members()
        existing = await read_all(api, leases.query) if context.settings.leader_elect else []
    except ApiError as error:
        return SweepResult(problems=[f"cannot list the fleet's Clusters and Leases: {error}"])
    leased = filter(None, (leases.cluster_of(live.ref.name) for live in existing))
    keys = sorted({*(member.key for member in members), *leased})
    results = await asyncio.gather(*(_release(context, leases, key, wait) for key in keys))
    for key, findings in zip(keys, results, strict=True):
        total.changes += (f"Cluster {key}: {line}" for line in findings.changes)
        # Here `unclaimed` means that another Capstan is in the way, not that flags disagree.
        lines = (*findings.problems, *findings.unclaimed)
        total.problems += (f"Cluster {key}: {line}" for line in lines)
    for live in () if context.settings.dry_run else existing:
        if leases.cluster_of(live.ref.name) is None and not total.problems:
            await leases.delete(live.ref.name, unless_changed_since=live.document)
    return total


async def _release(
    context: FleetContext, leases: FleetLeases, key: str, wait: timedelta
) -> SweepResult:
    with concerning(key):
        if not uses_leases(context.settings):
            return await release_cluster(context, key, None, wait, everything=True)
        lease = leases.lease(leases.name_for(key))
        release = partial(release_cluster, context, key, lease, wait, everything=True)
        try:
            await asyncio.wait_for(lease.acquire(), wait.total_seconds())
            findings = await while_held(lease, release)
        except (TimeoutError, LeaseLost):
            held = f"is held by {lease.holder}. Stop that replica first"
            why = held if lease.held_by_rival else "cannot be held. Check the permissions"
            return SweepResult(problems=[f"its Lease {why}."])
        await (lease.release() if findings.problems else leases.delete(leases.name_for(key)))
        return findings
