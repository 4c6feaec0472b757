"""VolumeBinding: bound volumes must be within reach, and the others must be obtainable."""

from controller.model.facts.pods import Pod
from controller.model.facts.storage import Claim, CsiDriver, Volume
from controller.model.reason import Reason
from controller.model.reasons import fit as reasons
from controller.scheduling.claims import Claims, reach
from controller.scheduling.filters.base import Filter
from controller.scheduling.node_info import ExpectedNode, NodeInfo
from controller.scheduling.node_rules import unmet


class VolumeBinding(Filter):
    def __init__(self, pod: Pod, bound: list[Volume], claims: Claims) -> None:
        self._claims = claims
        self._bound = [(reach(volume), f"volume {volume.key}") for volume in bound]
        self._waiting = claims.waiting(pod)

    def blocker(self, info: NodeInfo) -> Reason | None:
        for terms, needed_by in self._bound:
            if reason := unmet(terms, info.node, needed_by):
                return reason
        for claim, volume in self._claims.match(self._waiting, info.node):
            if not volume and (reason := self._cannot_provision(claim, info)):
                return reason
        return None

    def _cannot_provision(self, claim: Claim, info: NodeInfo) -> Reason | None:
        selected = self._claims.selected_node(claim)
        if selected not in ("", info.name):
            return reasons.ClaimProvisionedElsewhere(claim.key, selected)
        storage_class = self._claims.classes[claim.storage_class]
        if not storage_class.provisioner:
            return reasons.NoVolumeAvailable(claim.key, storage_class.key)
        needed_by = f"storage class {storage_class.key}"
        if reason := unmet(storage_class.topologies, info.node, needed_by):
            return reason
        driver = self._claims.view.all(CsiDriver).get(storage_class.provisioner)
        if driver is None or not driver.publishes_capacity:
            return None
        pools = self._claims.capacities(storage_class.key, info.node)
        if not pools and isinstance(info.source, ExpectedNode):
            return None  # A driver publishes a node's own storage only once the node runs.
        largest = max(pools, default=0)
        if largest < claim.size_bytes:
            return reasons.NoStorageCapacity(claim.key, claim.size_bytes, largest)
        return None
