"""Cluster API's objects as v1beta1 shows them. They are stored as v1beta2."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from controller.kube.api import Json
from controller.simulation.documents import dig, merge, nest


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True, slots=True)
class _Field:
    stored: str
    shown: str
    show: Callable[[Any], Any] = _same
    store: Callable[[Any], Any] = _same


def _show_reference(reference: Json) -> Json:
    return merge(reference, {"apiGroup": None, "apiVersion": f"{reference['apiGroup']}/v1beta1"})


def _store_reference(reference: Json) -> Json:
    group = reference["apiVersion"].partition("/")[0]
    return {"apiGroup": group, "kind": reference["kind"], "name": reference["name"]}


def _show_duration(seconds: int) -> str:
    hours, minutes = seconds // 3600, seconds // 60 % 60
    larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{larger}{seconds % 60}s"


def _store_duration(duration: str) -> int:
    units = {"h": 3600, "m": 60, "s": 1}
    return sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)([hms])", duration))


def _reference(path: str) -> _Field:
    return _Field(path, path, _show_reference, _store_reference)


def _machine_spec(at: str) -> list[_Field]:
    timeouts = ("nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout")
    return [
        _reference(f"{at}.infrastructureRef"),
        _reference(f"{at}.bootstrap.configRef"),
        *(
            _Field(f"{at}.deletion.{name}Seconds", f"{at}.{name}", _show_duration, _store_duration)
            for name in timeouts
        ),
    ]


def _legacy(*names: str) -> list[_Field]:
    return [_Field(f"status.deprecated.v1beta1.{name}", f"status.{name}") for name in names]


def _modern(*names: str) -> list[_Field]:
    return [_Field(f"status.{name}", f"status.v1beta2.{name}") for name in names]


_STATUS = [*_modern("conditions"), *_legacy("conditions", "failureReason", "failureMessage")]
_PROVISIONED = [
    _Field("status.initialization.infrastructureProvisioned", "status.infrastructureReady"),
    _Field("status.initialization.bootstrapDataSecretCreated", "status.bootstrapReady"),
    _Field("status.initialization.controlPlaneInitialized", "status.controlPlaneReady"),
]
_GROUP = [
    *_STATUS,
    *_machine_spec("spec.template.spec"),
    *_modern("readyReplicas", "availableReplicas", "upToDateReplicas"),
    *_legacy("readyReplicas", "availableReplicas", "updatedReplicas", "unavailableReplicas"),
]
_FIELDS = {
    "Cluster": [
        *_STATUS,
        *_PROVISIONED,
        _reference("spec.infrastructureRef"),
        _reference("spec.controlPlaneRef"),
        _Field("spec.topology.classRef.name", "spec.topology.class"),
    ],
    "MachineDeployment": [
        *_GROUP,
        _Field("spec.rollout.strategy.type", "spec.strategy.type"),
        _Field(
            "spec.rollout.strategy.rollingUpdate.maxSurge", "spec.strategy.rollingUpdate.maxSurge"
        ),
        _Field(
            "spec.rollout.strategy.rollingUpdate.maxUnavailable",
            "spec.strategy.rollingUpdate.maxUnavailable",
        ),
        _Field("spec.rollout.after", "spec.rolloutAfter"),
        _Field("spec.deletion.order", "spec.strategy.rollingUpdate.deletePolicy"),
        _Field("spec.remediation.maxInFlight", "spec.strategy.remediation.maxInFlight"),
    ],
    "MachineSet": [*_GROUP, _Field("spec.deletion.order", "spec.deletePolicy")],
    "MachinePool": [*_GROUP, *_PROVISIONED],
    "Machine": [
        *_STATUS,
        *_PROVISIONED,
        *_machine_spec("spec"),
        _Field(
            "status.nodeRef",
            "status.nodeRef",
            lambda node: {"apiVersion": "v1", "kind": "Node", **node},
            lambda node: {"name": node["name"]},
        ),
    ],
    "MachineHealthCheck": [
        _Field(
            "spec.checks.nodeStartupTimeoutSeconds",
            "spec.nodeStartupTimeout",
            _show_duration,
            _store_duration,
        ),
        _Field(
            "spec.checks.unhealthyNodeConditions",
            "spec.unhealthyConditions",
            lambda checks: [
                merge(c, {"timeoutSeconds": None, "timeout": _show_duration(c["timeoutSeconds"])})
                for c in checks
            ],
            lambda checks: [
                merge(c, {"timeout": None, "timeoutSeconds": _store_duration(c["timeout"])})
                for c in checks
            ],
        ),
    ],
}


def show(stored: Json) -> Json:
    fields = _FIELDS.get(stored["kind"], ())
    return _move(stored, "v1beta1", [(f.stored, f.shown, f.show) for f in fields])


def store(shown: Json) -> Json:
    fields = _FIELDS.get(shown["kind"], ())
    return _move(shown, "v1beta2", [(f.shown, f.stored, f.store) for f in fields])


def _move(document: Json, version: str, moves: list[tuple[str, str, Callable[[Any], Any]]]) -> Json:
    # Some fields trade places, so all are taken out before any is put back.
    found = [(*move, value) for move in moves if (value := dig(document, move[0])) is not None]
    for source, _, _, _ in found:
        document = _without(document, source)
    for _, target, convert, value in found:
        document = merge(document, nest(target, convert(value)))
    return {**document, "apiVersion": f"{document['apiVersion'].partition('/')[0]}/{version}"}


def _without(document: Json, path: str) -> Json:
    """Drop a field, and the parents that this leaves empty."""
    first, _, rest = path.partition(".")
    others = {field: value for field, value in document.items() if field != first}
    remainder = _without(document[first], rest) if rest else None
    return {**others, first: remainder} if remainder else others
