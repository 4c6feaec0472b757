"""VolumeRestrictions, for disks that pods name directly. Its rule for claims is in claims.py."""

from dataclasses import dataclass

from controller.model.facts.pods import Disk
from controller.model.reason import Reason
from controller.model.reasons.fit import DiskInUse
from controller.scheduling.filters.base import Filter
from controller.scheduling.node_info import NodeInfo


@dataclass
class DiskConflicts(Filter):
    wanted: tuple[Disk, ...]

    def blocker(self, info: NodeInfo) -> Reason | None:
        used = [disk for shape in info.shapes() for disk in shape.disks]
        for disk in self.wanted:
            for other in used:
                same = (disk.driver, disk.name) == (other.driver, other.name)
                if same and (disk.exclusive or other.exclusive):
                    return DiskInUse(disk.name)
        return None
