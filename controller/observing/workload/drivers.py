"""Storage classes, and what CSI drivers publish about nodes, capacity and attachments."""

from sys import intern

from controller.model.facts.selectors import NodeTerm
from controller.model.facts.storage import (
    Attachment,
    CsiDriver,
    CsiNode,
    StorageCapacity,
    StorageClass,
)
from controller.observing.wire import ObjectMeta, Quantity, RawJson, Wire, quantity, read
from controller.observing.workload.disks import DRIVER_OF_PROVISIONER
from controller.observing.workload.selectors import (
    Expression,
    LabelSelector,
    all_of,
    label_selector,
)


class _TopologyLabel(Wire, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class _Topology(Wire, frozen=True):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()


class _StorageClass(Wire, frozen=True):
    metadata: ObjectMeta
    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: tuple[_Topology, ...] = ()


class _Allocatable(Wire, frozen=True):
    count: int | None = None


class _NodeDriver(Wire, frozen=True):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _CsiNodeSpec(Wire, frozen=True):
    drivers: tuple[_NodeDriver, ...] = ()


class _CsiNode(Wire, frozen=True):
    metadata: ObjectMeta
    spec: _CsiNodeSpec = _CsiNodeSpec()


class _DriverSpec(Wire, frozen=True):
    storage_capacity: bool = False


class _Driver(Wire, frozen=True):
    metadata: ObjectMeta
    spec: _DriverSpec = _DriverSpec()


class _Capacity(Wire, frozen=True):
    metadata: ObjectMeta
    storage_class_name: str
    node_topology: LabelSelector | None = None
    capacity: Quantity = 0
    maximum_volume_size: Quantity | None = None


class _AttachmentSource(Wire, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Wire, frozen=True):
    node_name: str
    attacher: str
    source: _AttachmentSource = _AttachmentSource()


class _Attachment(Wire, frozen=True):
    metadata: ObjectMeta
    spec: _AttachmentSpec


def decode_storage_class(raw: RawJson) -> StorageClass:
    found = read(raw, _StorageClass)
    provisioner = "" if found.provisioner == "kubernetes.io/no-provisioner" else found.provisioner
    return StorageClass(
        found.metadata.name,
        provisioner,
        driver=DRIVER_OF_PROVISIONER.get(provisioner, provisioner),
        waits_for_pod=found.volume_binding_mode == "WaitForFirstConsumer",
        topologies=tuple(
            NodeTerm(all_of(Expression(e.key, "In", e.values) for e in t.match_label_expressions))
            for t in found.allowed_topologies
        ),
    )


def decode_csi_node(raw: RawJson) -> CsiNode:
    found = read(raw, _CsiNode)
    limits = {
        intern(driver.name): driver.allocatable.count
        for driver in sorted(found.spec.drivers, key=lambda driver: driver.name)
        if driver.allocatable.count is not None
    }
    return CsiNode(intern(found.metadata.name), limits)


def decode_csi_driver(raw: RawJson) -> CsiDriver:
    found = read(raw, _Driver)
    return CsiDriver(found.metadata.name, found.spec.storage_capacity)


def decode_storage_capacity(raw: RawJson) -> StorageCapacity:
    found = read(raw, _Capacity)
    if found.maximum_volume_size is None:
        largest = quantity("capacity", "storage", found.capacity)
    else:
        largest = quantity("maximumVolumeSize", "storage", found.maximum_volume_size)
    nodes = label_selector(found.node_topology)
    return StorageCapacity(found.metadata.key, intern(found.storage_class_name), nodes, largest)


def decode_attachment(raw: RawJson) -> Attachment:
    found = read(raw, _Attachment)
    spec = found.spec
    volume = spec.source.persistent_volume_name
    return Attachment(found.metadata.name, intern(spec.node_name), intern(spec.attacher), volume)
