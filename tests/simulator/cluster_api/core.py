"""Cluster API's core manager, with all that tests ask of it."""

from controller.simulation.cluster_api.clusters import ClusterController
from controller.simulation.cluster_api.pools import MachinePoolController
from controller.simulation.reconciling import Model
from tests.simulator.cluster_api.context import FullContext
from tests.simulator.cluster_api.deployments import InPlaceDeploymentController
from tests.simulator.cluster_api.machines import FullMachineController
from tests.simulator.cluster_api.sets import FullSetController
from tests.simulator.cluster_api.topology import TopologyController


class FullClusterApi(Model):
    """Serves the Clusters whose Nodes are in `workload`; a label selector says which those are."""

    def __init__(self, management, workload, clock, random, selector=""):
        super().__init__()
        context = FullContext(self, management, workload, clock, random, selector)
        ClusterController(context)
        TopologyController(context)
        InPlaceDeploymentController(context)
        FullSetController(context)
        FullMachineController(context)
        MachinePoolController(context)
