"""PersistentVolumeClaims and PersistentVolumes."""

from collections.abc import Iterator
from sys import intern

from msgspec import field

from controller.model.facts.selectors import Labels, Requirement, Selector
from controller.model.facts.storage import ZONE_LABELS, Claim, Volume
from controller.observing import wire
from controller.observing.wire import Wire
from controller.observing.workload import selectors
from controller.observing.workload.disks import DiskSources


class _Annotations(Wire, frozen=True):
    storage_class: str | None = field(default=None, name="volume.beta.kubernetes.io/storage-class")
    bind_completed: str | None = field(default=None, name="pv.kubernetes.io/bind-completed")
    selected_node: str = field(default="", name="volume.kubernetes.io/selected-node")

    def class_or(self, stated: str) -> str:
        return intern(stated if self.storage_class is None else self.storage_class)


class _Size(Wire, frozen=True):
    storage: wire.Quantity = 0


class _Status(Wire, frozen=True):
    phase: str = ""


class _ClaimMetadata(wire.ObjectMeta, frozen=True):
    annotations: _Annotations = _Annotations()
    owner_references: tuple[wire.OwnerReference, ...] = ()


class _ClaimResources(Wire, frozen=True):
    requests: _Size = _Size()


class _ClaimSpec(Wire, frozen=True):
    storage_class_name: str = ""
    volume_name: str = ""
    resources: _ClaimResources = _ClaimResources()
    access_modes: tuple[str, ...] = ()
    volume_mode: str = ""
    volume_attributes_class_name: str = ""
    selector: selectors.LabelSelector | None = None


class _Claim(Wire, frozen=True):
    metadata: _ClaimMetadata
    spec: _ClaimSpec = _ClaimSpec()
    status: _Status = _Status()


class _VolumeMetadata(wire.LabelledMeta, frozen=True):
    annotations: _Annotations = _Annotations()


class _Csi(Wire, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class _VolumeAffinity(Wire, frozen=True):
    required: selectors.NodeSelector | None = None


class _VolumeSpec(DiskSources, frozen=True):
    storage_class_name: str = ""
    claim_ref: wire.ObjectMeta | None = None
    capacity: _Size = _Size()
    access_modes: tuple[str, ...] = ()
    volume_mode: str = ""
    volume_attributes_class_name: str = ""
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    csi: _Csi = _Csi()


class _Volume(Wire, frozen=True):
    metadata: _VolumeMetadata
    spec: _VolumeSpec = _VolumeSpec()
    status: _Status = _Status()


def decode_claim(raw: wire.RawJson) -> Claim:
    found = wire.read(raw, _Claim)
    metadata, spec, notes = found.metadata, found.spec, found.metadata.annotations
    owner = wire.controller_of(metadata.owner_references)
    size = spec.resources.requests.storage
    return Claim(
        key=metadata.key,
        uid=metadata.uid,
        storage_class=notes.class_or(spec.storage_class_name),
        volume=spec.volume_name,
        bound=bool(spec.volume_name) and notes.bind_completed is not None,
        lost=found.status.phase == "Lost",
        deleting=metadata.deletion_timestamp is not None,
        owner_uid=owner.uid if owner else "",
        selected_node=intern(notes.selected_node),
        size_bytes=wire.quantity("spec.resources.requests.storage", "storage", size),
        access_modes=tuple(map(intern, spec.access_modes)),
        block=spec.volume_mode == "Block",
        attributes_class=spec.volume_attributes_class_name,
        selector=selectors.label_selector(spec.selector) or Selector(),
    )


def decode_volume(raw: wire.RawJson) -> Volume:
    found = wire.read(raw, _Volume)
    metadata, spec = found.metadata, found.spec
    driver, handle = next(
        ((disk.driver, disk.name) for disk in spec.disks() if disk.driver),
        (spec.csi.driver, spec.csi.volume_handle),
    )
    return Volume(
        key=metadata.name,
        storage_class=metadata.annotations.class_or(spec.storage_class_name),
        claim=spec.claim_ref.key if spec.claim_ref else "",
        claim_uid=spec.claim_ref.uid if spec.claim_ref else "",
        available=found.status.phase == "Available",
        deleting=metadata.deletion_timestamp is not None,
        size_bytes=wire.quantity("spec.capacity.storage", "storage", spec.capacity.storage),
        access_modes=tuple(map(intern, spec.access_modes)),
        block=spec.volume_mode == "Block",
        attributes_class=spec.volume_attributes_class_name,
        labels=wire.interned(metadata.labels),
        node_affinity=selectors.node_terms(spec.node_affinity.required),
        zones=tuple(_zones(metadata.labels)),
        driver=intern(driver),
        handle=handle,
    )


def _zones(labels: Labels) -> Iterator[Requirement]:
    for key in ZONE_LABELS:
        zones = tuple(zone.strip() for zone in labels.get(key, "").split("__"))
        if all(zones):
            yield Requirement(key, "In", zones)
