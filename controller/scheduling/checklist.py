"""The filters that apply to a pod, prepared once for all pods like it."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

from controller.model.facts.pods import Pod, Shape
from controller.scheduling.census import Census
from controller.scheduling.claims import Claims
from controller.scheduling.filters.admission import Admission
from controller.scheduling.filters.attach_limits import AttachLimits
from controller.scheduling.filters.base import Filter, Gauge
from controller.scheduling.filters.disks import DiskConflicts
from controller.scheduling.filters.host_ports import HostPorts
from controller.scheduling.filters.pod_affinity import Affinity, anti_affinities
from controller.scheduling.filters.resources import Resources
from controller.scheduling.filters.spread import TopologySpread
from controller.scheduling.filters.topology_keys import TopologyKeys
from controller.scheduling.filters.volume_binding import VolumeBinding
from controller.scheduling.filters.volume_zone import VolumeZone
from controller.state.view import View


@dataclass(frozen=True, slots=True)
class Checklist:
    admission: Admission
    resources: Resources
    local: tuple[Filter, ...]
    """The others that look at one node only."""
    relational: tuple[Filter, ...]
    """Those that count pods across nodes. They rely on the local ones having passed."""

    @property
    def wide_spreads(self) -> list[TopologySpread]:
        return [f for f in self.relational if isinstance(f, TopologySpread) and f.is_wide]

    def hostnames(self) -> Collection[str] | None:
        """Those to which its affinity confines the pod, if it does."""
        return next((f.hostnames() for f in self.relational if isinstance(f, Affinity)), None)

    def gauges(self) -> list[Gauge]:
        filters = (self.resources, self.admission, *self.local, *self.relational)
        return [gauge for each in filters for gauge in each.gauges()]


class Checklists:
    def __init__(self, view: View, census: Census, claims: Claims) -> None:
        self._view = view
        self._census = census
        self._claims = claims
        self._admissions: dict[Admission, Admission] = {}
        self._prepared: dict[Hashable, Checklist] = {}

    def of(self, pod: Pod) -> Checklist:
        """For a pod that has no obstacle."""
        shape, census = self._view.shapes[pod.shape], self._census
        key = (pod.shape, pod.pinned, census.visible_labels(pod), census.rules_version)
        checklist = self._prepared.get(key)
        if checklist is None:
            checklist = self._prepared[key] = self._prepare(pod, shape)
        if pod.claims or shape.disks:
            return replace(checklist, local=checklist.local + self._for_volumes(pod, shape))
        return checklist

    def _prepare(self, pod: Pod, shape: Shape) -> Checklist:
        admission = Admission(
            shape.node_selector, shape.node_affinity, shape.tolerations, pod.pinned
        )
        local: list[Filter] = []
        if shape.host_ports:
            local.append(HostPorts(shape.host_ports))
        if shape.spread or shape.affinity:
            local.append(TopologyKeys(shape))
        relational: list[Filter] = [
            TopologySpread(rule, pod, shape, self._census) for rule in shape.spread
        ]
        if shape.affinity:
            relational.append(Affinity(pod, shape, self._census))
        relational += anti_affinities(pod, shape, self._census)
        return Checklist(
            self._admissions.setdefault(admission, admission),
            Resources(shape.requests, self._view),
            tuple(local),
            tuple(relational),
        )

    def _for_volumes(self, pod: Pod, shape: Shape) -> tuple[Filter, ...]:
        claims = self._claims
        bound = [
            claims.volumes[claim.volume]
            for claim in map(claims.claims.__getitem__, pod.claims)
            if claim.bound
        ]
        return (
            VolumeBinding(pod, bound, claims),
            VolumeZone(bound),
            AttachLimits(pod, shape, claims),
            *([DiskConflicts(shape.disks)] if shape.disks else []),
        )
