"""The autoscalers that buy Machines from Cluster API, as processes."""

from contextlib import asynccontextmanager

from controller.simulation.kinds import MACHINES
from tests.benchmarks.bill.tenant import add_groups
from tests.testbed.capstan import Capstan
from tests.testbed.cluster import running_cluster
from tests.testbed.control_plane import ControlPlane
from tests.testbed.definitions import definitions
from tests.testbed.process import Process, flags, free_port
from tests.testbed.real_cluster_api import real_cluster_api_from_environment

SHORT_TIMERS = flags(
    scan_interval="2s",
    scale_down_unneeded_time="5s",
    scale_down_delay_after_add="5s",
    unremovable_node_recheck_timeout="5s",
    node_delete_delay_after_taint="2s",
)


class OnClusterApi:
    billed = MACHINES

    @asynccontextmanager
    async def running(self, folder, types):
        """Yields the cluster and the autoscaler's process."""
        manager = real_cluster_api_from_environment(folder)
        self.platform = f"{'the real' if manager else 'the model of'} Cluster API"
        kinds = manager.definitions() if manager else definitions()
        async with (
            ControlPlane(folder / "plane", definitions=kinds) as plane,
            running_cluster(plane, plane, manager) as cluster,
        ):
            await add_groups(cluster, types)
            process = self._launch(folder, f"--kubeconfig={plane.kubeconfig}", *SHORT_TIMERS)
            try:
                yield cluster, process
            finally:
                process.kill()

    async def until_quiet(self, cluster, meter, seconds):
        await meter.until_quiet(seconds)


class OurAutoscaler(OnClusterApi):
    def __init__(self, own_flags):
        self.name = " ".join(["Capstan", *own_flags])
        self._flags = own_flags

    def _launch(self, folder, *common):
        return Capstan(folder).run(*common, *self._flags)


class ClusterAutoscaler(OnClusterApi):
    name = "Cluster Autoscaler"

    def __init__(self, program):
        self._program = program

    def _launch(self, folder, *common):
        own = flags(
            cloud_provider="clusterapi",
            address=f"127.0.0.1:{free_port()}",
            # At its default of 5, one loop takes over a minute, and would be taken for rest.
            kube_client_qps=5000,
            kube_client_burst=5000,
        )
        return Process([self._program, *common, *own], folder / "cluster-autoscaler.log")
