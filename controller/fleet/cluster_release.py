"""Takes our traces off one Cluster of a fleet. The caller holds its Lease in the fleet."""

from datetime import timedelta
from typing import NoReturn

from controller.acting.guard import GuardedApi, WritesSuspended
from controller.acting.removal.sweep import Findings, Sweep
from controller.fleet.cluster_access import ClusterAccess
from controller.fleet.clusters import ClusterLister, FleetCluster
from controller.fleet.context import FleetContext
from controller.fleet.overrides import settings_for
from controller.kube.access import ConnectionConfigError
from controller.kube.api import Api, ApiError
from controller.kube.connections import Connections
from controller.kube.lease import Lease
from controller.model.settings import AutoDiscovery, Settings
from controller.runtime.leadership import LeaseLost, lease_for
from controller.runtime.release import release_under_lease


class ClusterRelease:
    """`everything` is the sweep's, and `wait` is both for a Lease and for Cluster API."""

    def __init__(
        self,
        context: FleetContext,
        key: str,
        lease: Lease | None,
        wait: timedelta,
        *,
        everything: bool,
        previews: bool = False,
    ) -> None:
        self._context = context
        self._key = key
        self._access = ClusterAccess(context, key, lease)
        self._wait = wait
        self._everything = everything
        self._previews = previews

    async def run(self) -> Findings:
        context = self._context
        try:
            member = await ClusterLister(context.management.api, context.settings).read_cluster(
                self._key
            )
            if member is None or member.deleting:
                # Its nodes are going anyway, but a hook of ours would hold up the deletion.
                sweep = self._sweep(None, self._access.management)
                return await (sweep.preview() if self._previews else sweep.until_clean(self._wait))
            return await self._release(member)
        except (ApiError, LeaseLost) as error:
            return Findings(problems=[str(error)])

    async def _release(self, member: FleetCluster) -> Findings:
        try:
            async with self._access.connected(self._access.secret(member)) as apis:
                look = self._sweep(_read_only(apis.workload), _read_only(apis.management))
                if self._previews:
                    return await look.preview()
                if not (await look.round(overdue=True)).problems:
                    return Findings()
                return await self._release_as_leader(member, apis)
        except ConnectionConfigError as error:
            # Many Clusters never had a usable Secret, and they must not hold up an uninstall.
            look = self._sweep(None, _read_only(self._access.management))
            if (await look.round(overdue=True)).problems:
                return Findings(problems=[str(error)])
            return Findings(changes=[f"its Nodes were not looked at: {error}"])

    async def _release_as_leader(self, member: FleetCluster, apis: Connections) -> Findings:
        """The hooks of another Capstan that holds the workload cluster's Lease are no leftovers."""
        # A Cluster that has since become a dry run may still bear traces from before.
        settings = settings_for(member, self._context.settings)[0].model_copy(
            update={"dry_run": False}
        )
        lease = lease_for(
            apis.workload, self._context.clock, settings, self._access.identity(member)
        )
        try:
            both = apis.workload, apis.management
            return await release_under_lease(self._sweep, both, lease, self._wait)
        except TimeoutError:
            if lease and lease.held_by_rival:
                return Findings(unclaimed=[f"{lease.holder} holds the workload cluster's Lease"])
            return Findings(problems=["the workload cluster's Lease cannot be taken"])

    def _sweep(self, workload: Api | None, management: Api) -> Sweep:
        return Sweep(
            workload, management, self._settings(), everything=self._everything, cluster=self._key
        )

    def _settings(self) -> Settings:
        namespace, _, name = self._key.partition("/")
        own = AutoDiscovery(namespace, name)
        return self._context.settings.model_copy(update={"node_group_auto_discovery": (own,)})


def _read_only(api: Api) -> Api:
    """A sweep through it reports a problem wherever it would have written."""

    def refuse() -> NoReturn:
        raise WritesSuspended("it bears a trace")

    return GuardedApi(api, refuse)
