"""The labels and annotations that only these parts know."""

CONTROL_PLANE = "cluster.x-k8s.io/control-plane"
TOPOLOGY_OWNED = "topology.cluster.x-k8s.io/owned"
TOPOLOGY_NAME = "topology.cluster.x-k8s.io/deployment-name"

REMEDIATE = "cluster.x-k8s.io/remediate-machine"
SKIP_REMEDIATION = "cluster.x-k8s.io/skip-remediation"
SKIP_DRAIN = "machine.cluster.x-k8s.io/exclude-node-draining"
SKIP_VOLUME_DETACH = "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach"
PENDING_HOOKS = "runtime.cluster.x-k8s.io/pending-hooks"

_IN_PLACE = "in-place-updates.internal.cluster.x-k8s.io/"
MOVE_TO = _IN_PLACE + "move-machines-to-machineset"
RECEIVE_FROM = _IN_PLACE + "receive-machines-from-machinesets"
MOVE_PENDING = _IN_PLACE + "pending-acknowledge-move"
MOVE_ACKNOWLEDGED = _IN_PLACE + "acknowledged-move"
UPDATE_IN_PROGRESS = _IN_PLACE + "update-in-progress"

# Only in the simulation.
OLD_RANKING = "simulation.capstan/old-ranking"
"""On a group: its sets rank their Machines as Cluster API did up to 1.5.7, and 1.6.0 to 1.6.3."""
IN_PLACE_SECONDS = "simulation.capstan/in-place-update-seconds"
"""On a MachineDeployment: its template changes can be made in place, and take this long."""
