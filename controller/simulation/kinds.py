"""The custom resources that the models work with, in the version that they speak."""

from controller.kube.api import Resource

CLUSTER_API = "cluster.x-k8s.io"
INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"


def _kind(group: str, kind: str) -> Resource:
    return Resource(group, "v1beta2", kind, f"{kind.lower()}s")


CLUSTERS = _kind(CLUSTER_API, "Cluster")
MACHINE_DEPLOYMENTS = _kind(CLUSTER_API, "MachineDeployment")
MACHINE_SETS = _kind(CLUSTER_API, "MachineSet")
MACHINES = _kind(CLUSTER_API, "Machine")
MACHINE_POOLS = _kind(CLUSTER_API, "MachinePool")
DRAIN_RULES = _kind(CLUSTER_API, "MachineDrainRule")
HEALTH_CHECKS = _kind(CLUSTER_API, "MachineHealthCheck")

INFRA_CLUSTERS = _kind(INFRASTRUCTURE, "SimulatedCluster")
INFRA_MACHINES = _kind(INFRASTRUCTURE, "SimulatedMachine")
INFRA_TEMPLATES = _kind(INFRASTRUCTURE, "SimulatedMachineTemplate")
GCP_TEMPLATES = _kind(INFRASTRUCTURE, "GCPMachineTemplate")
"""A SimulatedMachineTemplate by the name from which Capstan knows that provider."""
INFRA_POOLS = _kind(INFRASTRUCTURE, "SimulatedMachinePool")
CONTROL_PLANES = _kind("controlplane.cluster.x-k8s.io", "SimulatedControlPlane")

CORE_KINDS = (
    CLUSTERS,
    MACHINE_DEPLOYMENTS,
    MACHINE_SETS,
    MACHINES,
    MACHINE_POOLS,
    DRAIN_RULES,
    HEALTH_CHECKS,
)
PROVIDER_KINDS = (
    INFRA_CLUSTERS,
    INFRA_MACHINES,
    INFRA_TEMPLATES,
    GCP_TEMPLATES,
    INFRA_POOLS,
    CONTROL_PLANES,
)
