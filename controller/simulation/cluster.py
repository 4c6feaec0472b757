"""A whole cluster within this process: an API server in memory, and every model running on it."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from random import Random
from typing import Self

from controller.kube.resources import NAMESPACES
from controller.simulation import names
from controller.simulation.cluster_api.core import ClusterApiModel
from controller.simulation.cluster_client import ClusterClient
from controller.simulation.kubelet import Kubelets
from controller.simulation.kubernetes.controllers import WorkloadControllers
from controller.simulation.kubernetes.scheduler import Scheduler
from controller.simulation.provider import Provider
from controller.simulation.reconciling import running
from controller.simulation.server.connection import InMemoryApi
from controller.simulation.server.registry import Registry
from controller.simulation.virtual_time import VirtualClock

SEED = 0


class InMemoryCluster(ClusterClient):
    """A self-managed Cluster, at first without groups or workloads. It needs the virtual loop."""

    clock: VirtualClock

    def __init__(self, cluster: str = "demo", namespace: str = "default") -> None:
        clock = VirtualClock()
        self.registry = Registry(clock, Random(SEED))
        kubectl = self._connect("kubectl")
        super().__init__(kubectl, kubectl, clock, cluster, namespace)
        self.scheduler = Scheduler(self._connect("kube-scheduler"), clock)

    @asynccontextmanager
    async def run(self) -> AsyncIterator[Self]:
        core, kubelet = self._connect("capi-controller-manager"), self._connect("kubelet")
        selector = f"{names.CLUSTER_NAME}={self.cluster}"
        async with running(
            Provider(self._connect("provider"), self.clock),
            ClusterApiModel(core, core, self.clock, Random(f"{SEED}/{selector}"), selector),
            Kubelets(kubelet, kubelet, self.clock, selector),
            WorkloadControllers(self._connect("kube-controller-manager")),
            self.scheduler,
        ):
            await self.create(NAMESPACES, "kube-system")
            await self.add_cluster()
            yield self

    def _connect(self, name: str) -> InMemoryApi:
        """Without bookmarks, so that a model costs nothing while it is idle."""
        return InMemoryApi(name, self.registry, bookmark_seconds=math.inf)
