"""What kube-controller-manager does for an autoscaler's surroundings."""

from controller.kube.api import Api, Query
from controller.kube.resources import BUDGETS, DAEMON_SETS, DEPLOYMENTS, NODES, PODS, REPLICA_SETS
from controller.simulation.kubernetes.budgets import Budgets
from controller.simulation.kubernetes.daemon_sets import DaemonSets
from controller.simulation.kubernetes.node_lifecycle import NodeLifecycle
from controller.simulation.kubernetes.replica_sets import ReplicaSets
from controller.simulation.reconciling import Model


class WorkloadControllers(Model):
    def __init__(self, workload: Api) -> None:
        super().__init__()
        nodes, pods, sets = (self.cache(workload, Query(r)) for r in (NODES, PODS, REPLICA_SETS))
        ReplicaSets(self, self.cache(workload, Query(DEPLOYMENTS)), sets, pods)
        DaemonSets(self, self.cache(workload, Query(DAEMON_SETS)), nodes, pods)
        Budgets(self, self.cache(workload, Query(BUDGETS)), sets, pods)
        NodeLifecycle(self, nodes, pods)
