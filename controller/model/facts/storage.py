"""Claims, volumes and what CSI drivers publish."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from controller.model.event import Fact
from controller.model.facts.selectors import EVERYTHING, Labels, NodeTerm, Requirement, Selector

ZONE_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
}
"""The labels that tie a volume to a place, each with its current name."""


@dataclass(frozen=True, slots=True)
class Claim(Fact):
    """A PersistentVolumeClaim, keyed by `namespace/name`."""

    uid: str
    storage_class: str = ""
    volume: str = ""
    bound: bool = False
    """The binding to `volume` is complete."""
    lost: bool = False
    deleting: bool = False
    owner_uid: str = ""
    selected_node: str = ""
    """The node for which its volume is being provisioned."""
    size_bytes: int = 0
    access_modes: tuple[str, ...] = ()
    block: bool = False
    attributes_class: str = ""
    selector: Selector = EVERYTHING


@dataclass(frozen=True, slots=True)
class Volume(Fact):
    """A PersistentVolume, keyed by name."""

    indexed_by = "claim"
    storage_class: str = ""
    claim: str = ""
    """The key of the claim that it is bound to or reserved for."""
    claim_uid: str = ""
    available: bool = False
    deleting: bool = False
    size_bytes: int = 0
    access_modes: tuple[str, ...] = ()
    block: bool = False
    attributes_class: str = ""
    labels: Labels = field(default_factory=dict)
    node_affinity: tuple[NodeTerm, ...] = ()
    zones: tuple[Requirement, ...] = ()
    """What its own zone and region labels ask of a node."""
    driver: str = ""
    handle: str = ""


@dataclass(frozen=True, slots=True)
class StorageClass(Fact):
    """Keyed by name."""

    provisioner: str = ""
    """Empty if the class cannot make volumes."""
    driver: str = ""
    """The provisioner, or the CSI driver that has replaced it."""
    waits_for_pod: bool = False
    topologies: tuple[NodeTerm, ...] = ()


@dataclass(frozen=True, slots=True)
class CsiNode(Fact):
    """Keyed by the name of its node."""

    limits: Mapping[str, int] = field(default_factory=dict)
    """How many volumes each driver can attach. A driver that is not listed has no limit."""


@dataclass(frozen=True, slots=True)
class CsiDriver(Fact):
    """Keyed by name."""

    publishes_capacity: bool = False


@dataclass(frozen=True, slots=True)
class StorageCapacity(Fact):
    """A CSIStorageCapacity, keyed by `namespace/name`."""

    indexed_by = "storage_class"
    storage_class: str
    nodes: Selector | None = None
    largest_bytes: int = 0
    """The size of the largest volume that can be made there."""


@dataclass(frozen=True, slots=True)
class Attachment(Fact):
    """A VolumeAttachment, keyed by name."""

    indexed_by = "node"
    node: str
    driver: str
    volume: str = ""
