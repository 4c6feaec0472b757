"""Cluster API's core manager."""

from random import Random

from controller.kube.api import Api
from controller.model.clock import Clock
from controller.simulation.cluster_api.clusters import ClusterController
from controller.simulation.cluster_api.context import ControllerContext
from controller.simulation.cluster_api.deployments import MachineDeploymentController
from controller.simulation.cluster_api.machines import MachineController
from controller.simulation.cluster_api.pools import MachinePoolController
from controller.simulation.cluster_api.sets import MachineSetController
from controller.simulation.reconciling import Model


class ClusterApiModel(Model):
    """Serves the Clusters whose Nodes are in `workload`; a label selector says which those are."""

    def __init__(
        self, management: Api, workload: Api, clock: Clock, random: Random, selector: str = ""
    ) -> None:
        super().__init__()
        context = ControllerContext(self, management, workload, clock, random, selector)
        ClusterController(context)
        MachineDeploymentController(context)
        MachineSetController(context)
        MachineController(context)
        MachinePoolController(context)
