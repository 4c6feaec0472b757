"""`InMemoryCluster` for tests: with faults, seeds, separate servers and several Clusters."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from random import Random

from controller.kube.resources import NAMESPACES
from controller.simulation import names
from controller.simulation.reconciling import running
from controller.simulation.virtual_time import VirtualClock
from tests.simulator.cluster_api.core import FullClusterApi
from tests.simulator.kubelet import KubeletsWithDrivers
from tests.simulator.provider import DialectProvider
from tests.simulator.provisioner import Provisioner, VolumeAwareScheduler
from tests.simulator.scenario import Scenario
from tests.simulator.server import ApiServer
from tests.simulator.workloads import FullWorkloadControllers


class EmbeddedCluster(Scenario):
    """A scenario that also gives access to its servers and models."""

    clock: VirtualClock

    def __init__(
        self,
        management_server: ApiServer,
        workload_server: ApiServer,
        clock: VirtualClock,
        seed: int,
        cluster: str,
        namespace: str = "default",
    ) -> None:
        servers = (management_server, workload_server)
        management, workload = (server.model_client("kubectl") for server in servers)
        super().__init__(management, workload, clock, cluster=cluster, namespace=namespace)
        self.management_server = management_server
        self.workload_server = workload_server
        self.seed = seed
        self.cluster_api_connection = management_server.model_client("capi-controller-manager")
        """Lag its watches to let Cluster API learn of writes in the wrong order."""
        self.scheduler = VolumeAwareScheduler(workload_server.model_client("kube-scheduler"), clock)

    def neighbour(self, cluster: str) -> AbstractAsyncContextManager["EmbeddedCluster"]:
        """Another Cluster on the same management server, with a workload server of its own."""
        workload = ApiServer(self.clock, seed=f"{self.seed}/{cluster}")
        return EmbeddedCluster(
            self.management_server, workload, self.clock, self.seed, cluster
        ).run()

    @asynccontextmanager
    async def run(self) -> AsyncIterator["EmbeddedCluster"]:
        management, workload = (
            self.management_server.model_client,
            self.workload_server.model_client,
        )
        own, core = f"{names.CLUSTER_NAME}={self.cluster}", self.cluster_api_connection
        random = Random(f"{self.seed}/{own}")
        controllers = FullWorkloadControllers(workload("kube-controller-manager"))
        Provisioner(controllers, workload("kube-controller-manager"))
        async with running(
            FullClusterApi(core, workload(core.name), self.clock, random, own),
            KubeletsWithDrivers(management("kubelet"), workload("kubelet"), self.clock, own),
            controllers,
            self.scheduler,
        ):
            await self.create(NAMESPACES, "kube-system")
            await self.add_cluster()
            yield self


@asynccontextmanager
async def embedded_cluster(
    *,
    seed: int = 0,
    cluster: str = "demo",
    namespace: str = "default",
    separate_servers: bool = False,
    cluster_api_versions: Sequence[str] = ("v1beta2", "v1beta1"),
) -> AsyncIterator[EmbeddedCluster]:
    """A Cluster without groups or workloads. It needs the virtual-time loop."""
    clock = VirtualClock()
    management = workload = ApiServer(clock, seed=seed, cluster_api_versions=cluster_api_versions)
    if separate_servers:
        workload = ApiServer(clock, seed=f"{seed}/{cluster}", cluster_api_versions=())
    async with (
        running(DialectProvider(management.model_client("provider"), clock)),
        EmbeddedCluster(management, workload, clock, seed, cluster, namespace).run() as embedded,
    ):
        yield embedded
