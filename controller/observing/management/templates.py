"""Infrastructure machine templates and pools to facts."""

from hashlib import sha256

import msgspec

from controller.model.facts.groups import InfraTemplate
from controller.observing.wire import Identity, Json, Quantities, Reader, Wire, amounts


class _NodeInfo(Wire, frozen=True):
    architecture: str = ""
    operating_system: str = ""


class _Status(Wire, frozen=True):
    capacity: Quantities | None = None
    node_info: _NodeInfo = _NodeInfo()


class _Template(Wire, frozen=True):
    metadata: Identity
    spec: dict[str, msgspec.Raw] = msgspec.field(default_factory=dict)
    status: _Status = _Status()


_read = Reader(_Template)
_CHANGES_WITH_SIZE = ("providerID", "providerIDList", "minSize", "maxSize", "scaling")


def template_fact(document: Json, kind: str) -> InfraTemplate:
    """`kind` is written `Kind.group`."""
    source = _read(document)
    return InfraTemplate(
        key=f"{kind}/{source.metadata.key}",
        capacity=amounts("status.capacity", source.status.capacity or {}),
        architecture=source.status.node_info.architecture,
        operating_system=source.status.node_info.operating_system,
        revision=_revision(source) if kind.partition(".")[0].endswith("Pool") else "",
    )


def _revision(source: _Template) -> str:
    design = {name: value for name, value in source.spec.items() if name not in _CHANGES_WITH_SIZE}
    return sha256(msgspec.json.encode(design, order="sorted")).hexdigest()[:12]
