"""Infrastructure machine templates to facts."""

from controller.model.facts.groups import InfraTemplate
from controller.observing.workload.wire import Identity, Json, Quantities, Reader, Wire, amounts


class _NodeInfo(Wire, frozen=True):
    architecture: str = ""
    operating_system: str = ""


class _Status(Wire, frozen=True):
    capacity: Quantities | None = None
    node_info: _NodeInfo = _NodeInfo()


class _Template(Wire, frozen=True):
    metadata: Identity
    status: _Status = _Status()


_read = Reader(_Template)


def template_fact(document: Json, kind: str) -> InfraTemplate:
    """`kind` is written `Kind.group`."""
    source = _read(document)
    return InfraTemplate(
        key=f"{kind}/{source.metadata.key}",
        capacity=amounts("status.capacity", source.status.capacity or {}),
        architecture=source.status.node_info.architecture,
        operating_system=source.status.node_info.operating_system,
    )
