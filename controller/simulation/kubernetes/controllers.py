"""The controllers of kube-controller-manager that matter to an autoscaler."""

from controller.kube.api import Api, Query
from controller.kube.resources import BUDGETS, DAEMON_SETS, DEPLOYMENTS, NODES, PODS, REPLICA_SETS
from controller.simulation.kubernetes.budgets import DisruptionController
from controller.simulation.kubernetes.daemon_sets import DaemonSetController
from controller.simulation.kubernetes.node_lifecycle import NodeLifecycleController
from controller.simulation.kubernetes.replica_sets import ReplicaSetController
from controller.simulation.reconciling import Model


class WorkloadControllers(Model):
    def __init__(self, workload: Api) -> None:
        super().__init__()
        nodes, pods, sets = (self.cache(workload, Query(r)) for r in (NODES, PODS, REPLICA_SETS))
        ReplicaSetController(self, self.cache(workload, Query(DEPLOYMENTS)), sets, pods)
        DaemonSetController(self, self.cache(workload, Query(DAEMON_SETS)), nodes, pods)
        DisruptionController(self, self.cache(workload, Query(BUDGETS)), pods)
        NodeLifecycleController(self, nodes, pods)
