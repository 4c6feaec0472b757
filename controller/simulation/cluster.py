"""A whole cluster within this process: an API server in memory, and every model running on it."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from random import Random
from typing import Self

from controller.kube.api import Query
from controller.kube.resources import (
    BUDGETS,
    DAEMON_SETS,
    DEPLOYMENTS,
    NAMESPACES,
    NODES,
    PODS,
    REPLICA_SETS,
)
from controller.simulation import names
from controller.simulation.cluster_api.clusters import ClusterController
from controller.simulation.cluster_api.context import ControllerContext
from controller.simulation.cluster_api.deployments import MachineDeploymentController
from controller.simulation.cluster_api.machines import MachineController
from controller.simulation.cluster_api.pools import MachinePoolController
from controller.simulation.cluster_api.sets import MachineSetController
from controller.simulation.cluster_client import ClusterClient
from controller.simulation.kubelet import Kubelets
from controller.simulation.kubernetes.budgets import DisruptionController
from controller.simulation.kubernetes.daemon_sets import DaemonSetController
from controller.simulation.kubernetes.node_lifecycle import NodeLifecycleController
from controller.simulation.kubernetes.replica_sets import ReplicaSetController
from controller.simulation.kubernetes.scheduler import Scheduler
from controller.simulation.provider import Provider
from controller.simulation.reconciling import Model, running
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
        self._selector = f"{names.CLUSTER_NAME}={cluster}"

    @asynccontextmanager
    async def run(self) -> AsyncIterator[Self]:
        kubelet = self._connect("kubelet")
        async with running(
            Provider(self._connect("provider"), self.clock),
            self._cluster_api(),
            Kubelets(kubelet, kubelet, self.clock, self._selector),
            self._controller_manager(),
            self.scheduler,
        ):
            await self.create(NAMESPACES, "kube-system")
            await self.add_cluster()
            yield self

    def _cluster_api(self) -> Model:
        model, api = Model(), self._connect("capi-controller-manager")
        random = Random(f"{SEED}/{self._selector}")
        context = ControllerContext(model, api, api, self.clock, random, self._selector)
        ClusterController(context)
        MachineDeploymentController(context)
        MachineSetController(context)
        MachineController(context)
        MachinePoolController(context)
        return model

    def _controller_manager(self) -> Model:
        model, api = Model(), self._connect("kube-controller-manager")
        nodes, pods, sets = (model.cache(api, Query(r)) for r in (NODES, PODS, REPLICA_SETS))
        ReplicaSetController(model, model.cache(api, Query(DEPLOYMENTS)), sets, pods)
        DaemonSetController(model, model.cache(api, Query(DAEMON_SETS)), nodes, pods)
        DisruptionController(model, model.cache(api, Query(BUDGETS)), pods)
        NodeLifecycleController(model, nodes, pods)
        return model

    def _connect(self, name: str) -> InMemoryApi:
        """Without bookmarks, so that a model costs nothing while it is idle."""
        return InMemoryApi(name, self.registry, bookmark_seconds=math.inf)
