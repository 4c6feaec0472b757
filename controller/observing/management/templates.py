"""Infrastructure machine templates and pools to facts."""

from hashlib import sha256
from typing import Any

import msgspec

from controller.model.facts.groups import InfraTemplate
from controller.observing import wire
from controller.observing.wire import Wire


class _NodeInfo(Wire, frozen=True):
    architecture: str = ""
    operating_system: str = ""


class _Status(Wire, frozen=True):
    capacity: wire.Quantities | None = None
    node_info: _NodeInfo = _NodeInfo()


class _Template(Wire, frozen=True):
    metadata: wire.ObjectMeta
    spec: dict[str, Any] = msgspec.field(default_factory=dict)
    status: _Status = _Status()


_CHANGES_WITH_SIZE = ("providerID", "providerIDList", "minSize", "maxSize", "scaling")
_INSTANCE_TYPE_FIELDS = ("instanceType", "vmSize", "flavor", "type")
"""Of AWS and GCP, Azure, OpenStack and Hetzner."""


def decode_template(raw: wire.RawJson, kind: str) -> InfraTemplate:
    """`kind` is written `Kind.group`."""
    source = wire.read(raw, _Template)
    instance = _instance(source.spec)
    names = (instance.get(field) for field in _INSTANCE_TYPE_FIELDS)
    return InfraTemplate(
        key=f"{kind}/{source.metadata.key}",
        capacity=wire.amounts("status.capacity", source.status.capacity or {}),
        architecture=source.status.node_info.architecture,
        operating_system=source.status.node_info.operating_system,
        revision=_revision(source) if kind.partition(".")[0].endswith("Pool") else "",
        instance_type=next((name[:253] for name in names if isinstance(name, str)), ""),
        spot=_is_spot(instance),
    )


def _instance(spec: dict[str, Any]) -> dict[str, Any]:
    """A template describes it in `template.spec`, and a pool in `template` or beside it."""
    for field in ("awsLaunchTemplate", "template", "spec"):
        if isinstance(inner := spec.get(field), dict):
            spec = inner
    return spec


def _is_spot(instance: dict[str, Any]) -> bool:
    has_options = any(instance.get(f) is not None for f in ("spotMarketOptions", "spotVMOptions"))
    is_chosen = "Spot" in (instance.get("marketType"), instance.get("provisioningModel"))
    return has_options or is_chosen or instance.get("preemptible") is True


def _revision(source: _Template) -> str:
    fields = {name: value for name, value in source.spec.items() if name not in _CHANGES_WITH_SIZE}
    return sha256(msgspec.json.encode(wire.without_nulls(fields), order="sorted")).hexdigest()[:12]
