"""NodeVolumeLimits: how many volumes of one CSI driver a node can attach."""

from collections.abc import Iterable, Iterator

from controller.model.facts.pods import Pod, Shape
from controller.model.reason import Reason
from controller.model.reasons.fit import AttachLimitReached
from controller.scheduling.claims import Claims
from controller.scheduling.filters.base import Filter
from controller.scheduling.node_info import NodeInfo

DriverAndHandle = tuple[str, str]


class AttachLimits(Filter):
    def __init__(self, pod: Pod, shape: Shape, claims: Claims) -> None:
        self._claims = claims
        self._wanted = set(self._volumes([pod], [shape]))

    def blocker(self, info: NodeInfo) -> Reason | None:
        limits = info.volume_limits()
        if not any(driver in limits for driver, _ in self._wanted):
            return None
        in_use = set(self._volumes(info.pods.values(), info.shapes()))
        # Like the scheduler, count twice a wanted volume that is attached but used by no pod.
        new = [driver for driver, _ in self._wanted - in_use]
        attached = [driver for driver, _ in in_use.union(self._attachments(info))]
        for driver in sorted(limits.keys() & new):
            needed, present = new.count(driver), attached.count(driver)
            if needed + present > limits[driver]:
                return AttachLimitReached(driver, needed, present, limits[driver])
        return None

    def _volumes(self, pods: Iterable[Pod], shapes: Iterable[Shape]) -> Iterator[DriverAndHandle]:
        for shape in shapes:
            yield from ((disk.driver, disk.name) for disk in shape.disks)
        for key in (key for pod in pods for key in pod.claims):
            claim = self._claims.claims.get(key)
            if claim is None:
                continue
            if volume := self._claims.volumes.get(claim.volume):
                yield volume.driver, volume.handle
            elif storage_class := self._claims.classes.get(claim.storage_class):
                yield storage_class.driver, f"claim {key}"

    def _attachments(self, info: NodeInfo) -> Iterator[DriverAndHandle]:
        for attachment in self._claims.view.attachments_by_node[info.name].values():
            volume = self._claims.volumes.get(attachment.volume)
            if volume and volume.driver:
                yield attachment.driver, volume.handle
