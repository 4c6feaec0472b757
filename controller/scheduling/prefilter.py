"""kube-scheduler's PreFilter step: a pod's filters, prepared once for all equivalent pods."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

from controller.model.facts.pods import Pod, Shape
from controller.scheduling.claims import Claims
from controller.scheduling.filters.admission import Admission
from controller.scheduling.filters.attach_limits import AttachLimits
from controller.scheduling.filters.base import Filter, RoomCheck
from controller.scheduling.filters.disks import DiskConflicts
from controller.scheduling.filters.host_ports import HostPorts
from controller.scheduling.filters.pod_affinity import Affinity, anti_affinities
from controller.scheduling.filters.resources import Resources
from controller.scheduling.filters.spread import TopologySpread
from controller.scheduling.filters.topology_keys import TopologyKeys
from controller.scheduling.filters.volume_binding import VolumeBinding
from controller.scheduling.filters.volume_zone import VolumeZone
from controller.scheduling.topology_counts import TopologyCounts
from controller.state.view import View


@dataclass(frozen=True, slots=True)
class PreFilterState:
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
        """The only hostnames that the pod's affinity allows, or None if it allows any."""
        return next((f.hostnames() for f in self.relational if isinstance(f, Affinity)), None)

    def room_checks(self) -> list[RoomCheck]:
        filters = (self.resources, self.admission, *self.local, *self.relational)
        return [check for each in filters for check in each.room_checks()]


class PreFilter:
    def __init__(self, view: View, topology: TopologyCounts, claims: Claims) -> None:
        self._view = view
        self._topology = topology
        self._claims = claims
        self._admissions: dict[Admission, Admission] = {}
        self._prepared: dict[Hashable, PreFilterState] = {}

    def of(self, pod: Pod) -> PreFilterState:
        """The pod must have no `Sandbox.pod_blocker`."""
        shape, topology = self._view.shapes[pod.shape], self._topology
        key = (pod.shape, pod.pinned, topology.visible_labels(pod), topology.rules_version)
        state = self._prepared.get(key)
        if state is None:
            state = self._prepared[key] = self._prepare(pod, shape)
        if pod.claims or shape.disks:
            return replace(state, local=state.local + self._for_volumes(pod, shape))
        return state

    def _prepare(self, pod: Pod, shape: Shape) -> PreFilterState:
        admission = Admission(
            shape.node_selector, shape.node_affinity, shape.tolerations, pod.pinned
        )
        local: list[Filter] = []
        if shape.host_ports:
            local.append(HostPorts(shape.host_ports))
        if shape.spread or shape.affinity:
            local.append(TopologyKeys(shape))
        relational: list[Filter] = [
            TopologySpread(rule, pod, shape, self._topology) for rule in shape.spread
        ]
        if shape.affinity:
            relational.append(Affinity(pod, shape, self._topology))
        relational += anti_affinities(pod, shape, self._topology)
        return PreFilterState(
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
