"""Labels, annotations and taints that the models read and write.

They are spelled here apart from the controller's own, so that a misspelling there shows.
"""

CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
DEPLOYMENT_NAME = "cluster.x-k8s.io/deployment-name"
SET_NAME = "cluster.x-k8s.io/set-name"
POOL_NAME = "cluster.x-k8s.io/pool-name"
TEMPLATE_HASH = "machine-template-hash"
DRAIN = "cluster.x-k8s.io/drain"

MIN_SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
MAX_SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
HONOURS_MARKS = "capstan.cluster.x-k8s.io/provider-honours-marks"
CAPACITY_PREFIX = "capacity.cluster-autoscaler.kubernetes.io/"
PAUSED = "cluster.x-k8s.io/paused"
DELETE_MACHINE = "cluster.x-k8s.io/delete-machine"
DISABLE_CREATE = "cluster.x-k8s.io/disable-machine-create"
REVISION = "machinedeployment.clusters.x-k8s.io/revision"
DESIRED_REPLICAS = "machinedeployment.clusters.x-k8s.io/desired-replicas"
MAX_REPLICAS = "machinedeployment.clusters.x-k8s.io/max-replicas"
PRE_DRAIN_HOOK = "pre-drain.delete.hook.machine.cluster.x-k8s.io"
PRE_TERMINATE_HOOK = "pre-terminate.delete.hook.machine.cluster.x-k8s.io"

MACHINE_FINALIZER = "machine.cluster.x-k8s.io"
UNINITIALIZED_TAINT = "node.cluster.x-k8s.io/uninitialized"
OUTDATED_TAINT = "node.cluster.x-k8s.io/outdated-revision"
NOT_READY_TAINT = "node.kubernetes.io/not-ready"

# The rest exist only in the simulation.
GROUP = "simulation.capstan/group"
CLOUD_POOL = "simulation.capstan/pool"
POD_START_SECONDS = "simulation.capstan/start-seconds"
POD_RUN_SECONDS = "simulation.capstan/run-seconds"
POD_STOP_SECONDS = "simulation.capstan/stop-seconds"
