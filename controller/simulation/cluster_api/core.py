"""Cluster API's core manager."""

from random import Random

from controller.kube.api import Api
from controller.model.clock import Clock
from controller.simulation.cluster_api.clusters import Clusters
from controller.simulation.cluster_api.context import Context
from controller.simulation.cluster_api.deployments import Deployments
from controller.simulation.cluster_api.machines import Machines
from controller.simulation.cluster_api.pools import Pools
from controller.simulation.cluster_api.sets import Sets
from controller.simulation.reconciling import Model


class ClusterApiModel(Model):
    """Serves the Clusters whose Nodes are in `workload`; a label selector says which those are."""

    def __init__(
        self, management: Api, workload: Api, clock: Clock, random: Random, selector: str = ""
    ) -> None:
        super().__init__()
        context = Context(self, management, workload, clock, random, selector)
        for controller in (Clusters, Deployments, Sets, Machines, Pools):
            controller(context)
