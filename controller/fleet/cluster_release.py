"""Removes our taints, hooks and pauses from one Cluster of a fleet."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import NoReturn

from controller.acting.cleanup.sweep import Sweep, SweepResult
from controller.acting.guard import GuardedApi, WritesSuspended
from controller.fleet.cluster_access import ClusterAccess
from controller.fleet.clusters import ClusterLister, FleetCluster
from controller.fleet.context import FleetContext
from controller.fleet.overrides import settings_for
from controller.kube.access import ConnectionConfigError
from controller.kube.api import Api, ApiError
from controller.kube.lease import Lease
from controller.kube.multi_lease import LeaderElector
from controller.model.settings import AutoDiscovery
from controller.runtime.leadership import LeaseLost, lease_for
from controller.runtime.release import release_under_lease


async def release_cluster(
    context: FleetContext, key: str, lease: Lease | None, wait: timedelta, *, everything: bool
) -> SweepResult:
    """The caller holds `lease`, the Cluster's Lease in the fleet. A dry run only previews.

    `everything` is passed to `Sweep`. `wait` is both for a Lease and for Cluster API.
    """
    try:
        cluster = await ClusterLister(context).read_cluster(key)
        access = ClusterAccess(context, cluster, lease)
        own = AutoDiscovery(cluster.namespace, cluster.name)
        settings = context.settings.model_copy(update={"node_group_auto_discovery": (own,)})
        sweep = partial(Sweep, settings=settings, everything=everything, cluster=key)
        if not cluster.deleting:
            return await _release_both_sides(context, cluster, access, sweep, wait)
        # Its nodes are going anyway, but a hook of ours would hold up the deletion.
        machines = sweep(None, access.management)
        return await (machines.preview() if settings.dry_run else machines.until_clean(wait))
    except (ApiError, LeaseLost) as error:
        return SweepResult(problems=[str(error)])


async def _release_both_sides(
    context: FleetContext,
    cluster: FleetCluster,
    access: ClusterAccess,
    sweep: Callable[[Api | None, Api], Sweep],
    wait: timedelta,
) -> SweepResult:
    try:
        async with access.connected() as apis:
            probe = sweep(_read_only(apis.workload), _read_only(apis.management))
            if context.settings.dry_run:
                return await probe.preview()
            if not (await probe.round(overdue=True)).problems:
                return SweepResult()
            settings, _ = settings_for(cluster, context.settings)
            # A Cluster that has since become a dry run may still bear traces from before.
            settings = settings.model_copy(update={"dry_run": False})
            lease = lease_for(apis.workload, context.clock, settings, access.identity)
            try:
                both = apis.workload, apis.management
                return await release_under_lease(sweep, both, lease, wait)
            except TimeoutError:
                return _lease_not_taken(lease)
    except ConnectionConfigError as error:
        # Many Clusters never had a usable Secret, and they must not hold up an uninstall.
        probe = sweep(None, _read_only(access.management))
        if (await probe.round(overdue=True)).problems:
            return SweepResult(problems=[str(error)])
        return SweepResult(changes=[f"its Nodes were not looked at: {error}"])


def _lease_not_taken(lease: LeaderElector | None) -> SweepResult:
    if lease and lease.held_by_rival:
        return SweepResult(unclaimed=[f"{lease.holder} holds the workload cluster's Lease"])
    return SweepResult(problems=["the workload cluster's Lease cannot be taken"])


def _read_only(api: Api) -> Api:
    """A sweep through it reports a problem wherever it would have written."""

    def refuse() -> NoReturn:
        raise WritesSuspended("it bears a trace")

    return GuardedApi(api, refuse)
