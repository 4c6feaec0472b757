"""VolumeZone: the zone and region labels of a volume, an older form of node affinity."""

from dataclasses import dataclass

from controller.model.facts.storage import ZONE_LABELS, Volume
from controller.model.reason import Reason
from controller.model.reasons.fit import LabelMismatch, LabelMissing
from controller.scheduling.filters.base import Filter
from controller.scheduling.node_info import ExpectedNode, NodeInfo


@dataclass
class VolumeZone(Filter):
    bound: list[Volume]

    def blocker(self, info: NodeInfo) -> Reason | None:
        labels = info.node.labels
        # The scheduler lets a node without any such label pass. A node that has yet to start is
        # likely to get them, though, and it may be in the wrong zone.
        if labels.keys().isdisjoint(ZONE_LABELS) and not isinstance(info.source, ExpectedNode):
            return None
        for volume in self.bound:
            needed_by = f"the zone label of volume {volume.key}"
            for zones in volume.zones:
                current_key = ZONE_LABELS[zones.key]
                found = labels.get(zones.key, labels.get(current_key))
                if found is None:
                    return LabelMissing(current_key, needed_by)
                if found not in zones.values:
                    return LabelMismatch(zones, found, needed_by)
        return None
