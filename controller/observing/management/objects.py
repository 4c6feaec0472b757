"""The fields that we read of Cluster API's objects, with those of v1beta1 beside v1beta2's.

No field has different types in the two versions, so one structure decodes both.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import field

from controller.observing.wire import (
    LabelledMeta,
    OwnerReference,
    StatusCondition,
    TaintSpec,
    Time,
    Wire,
)

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _ManagedSpec(Wire, frozen=True):
    replicas: dict[str, Any] | None = field(default=None, name="f:replicas")


class _ManagedRoot(Wire, frozen=True):
    spec: _ManagedSpec = field(default=_ManagedSpec(), name="f:spec")


class ManagedFields(Wire, frozen=True):
    manager: str = ""
    time: str = ""
    fields: _ManagedRoot = field(default=_ManagedRoot(), name="fieldsV1")


class CapiMeta(LabelledMeta, frozen=True):
    resource_version: str = ""
    generation: int = 0
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()
    managed_fields: tuple[ManagedFields, ...] = ()

    def owner(self, *kinds: str) -> str:
        """The key of its owner of one of these kinds; the controlling one if there are several."""
        owners = [owner for owner in self.owner_references if owner.kind in kinds]
        owner = max(owners, key=lambda owner: owner.controller, default=None)
        return f"{owner.kind}/{self.namespace}/{owner.name}" if owner else ""


class CapiCondition(StatusCondition, frozen=True):
    severity: str = ""
    """Only legacy conditions have one."""


class Conditions:
    def __init__(self, conditions: Sequence[CapiCondition]) -> None:
        self._by_type = {condition.type: condition for condition in conditions}

    def __getitem__(self, name: str) -> CapiCondition:
        """One without a status, if it is absent."""
        return self._by_type.get(name) or CapiCondition(type=name)


class _VersionedStatus(Wire, frozen=True):
    """The fields that each API version also keeps in the other version's form."""

    conditions: tuple[CapiCondition, ...] = ()
    failure_reason: str = ""
    failure_message: str = ""


class _Deprecated(Wire, frozen=True):
    v1beta1: _VersionedStatus = _VersionedStatus()


class Reference(Wire, frozen=True):
    api_group: str = ""
    api_version: str = ""
    kind: str = ""
    name: str = ""

    @property
    def group(self) -> str:
        return self.api_group or self.api_version.rpartition("/")[0]


class CapiStatus(_VersionedStatus, frozen=True):
    observed_generation: int = 0
    """Only validated here. Actors read it from the live object."""
    replicas: Count = 0
    phase: str = ""
    node_ref: Reference = Reference()
    v1beta2: _VersionedStatus | None = None
    deprecated: _Deprecated = _Deprecated()


class CapiObject(Wire, frozen=True, kw_only=True):
    """Any Cluster API object."""

    api_version: str
    kind: str
    metadata: CapiMeta
    status: CapiStatus = CapiStatus()

    @property
    def _is_legacy(self) -> bool:
        return self.api_version.endswith(("/v1beta1", "/v1alpha4", "/v1alpha3"))

    @property
    def reports_conditions(self) -> bool:
        """Whether it has the conditions that came with Cluster API 1.9."""
        return not self._is_legacy or self.status.v1beta2 is not None

    @property
    def conditions(self) -> Conditions:
        holder = self.status.v1beta2 if self._is_legacy else self.status
        return Conditions(holder.conditions if holder else ())

    @property
    def legacy_conditions(self) -> Conditions:
        return Conditions(self._legacy_status.conditions)

    @property
    def failure(self) -> str:
        return self._legacy_status.failure_message or self._legacy_status.failure_reason

    @property
    def _legacy_status(self) -> _VersionedStatus:
        return self.status if self._is_legacy else self.status.deprecated.v1beta1


class Bootstrap(Wire, frozen=True):
    config_ref: Reference = Reference()
    data_secret_name: str = ""


class _Deletion(Wire, frozen=True):
    node_drain_timeout_seconds: Count = 0


class MachineSpec(Wire, frozen=True):
    cluster_name: str = ""
    provider_id: str = field(default="", name="providerID")
    version: str = ""
    failure_domain: str = ""
    bootstrap: Bootstrap = Bootstrap()
    infrastructure_ref: Reference = Reference()
    taints: tuple[TaintSpec, ...] = ()
    deletion: _Deletion = _Deletion()
    node_drain_timeout: str = ""


class MachineObject(CapiObject, frozen=True, kw_only=True):
    spec: MachineSpec


class _TemplateMetadata(Wire, frozen=True):
    labels: dict[str, str] = field(default_factory=dict)


class _Template(Wire, frozen=True):
    metadata: _TemplateMetadata = field(default_factory=_TemplateMetadata)
    spec: MachineSpec = MachineSpec()


_CountOrPercent = Count | Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,9}%\Z")]


class _RollingUpdate(Wire, frozen=True):
    max_surge: _CountOrPercent = 1
    max_unavailable: _CountOrPercent = 0


class _Strategy(Wire, frozen=True):
    type: str = ""
    rolling_update: _RollingUpdate = _RollingUpdate()


class _Rollout(Wire, frozen=True):
    after: Time | None = None
    strategy: _Strategy = _Strategy()


class ScalableSpec(Wire, frozen=True):
    cluster_name: str = ""
    replicas: Count | None = None
    template: _Template = field(default_factory=_Template)
    paused: bool = False
    delete_policy: str = ""
    rollout: _Rollout = _Rollout()
    strategy: _Strategy | None = None
    rollout_after: Time | None = None
    failure_domains: tuple[str, ...] = ()
    provider_ids: tuple[str, ...] = field(default=(), name="providerIDList")


class Scalable(CapiObject, frozen=True, kw_only=True):
    """A MachineDeployment, MachineSet or MachinePool."""

    spec: ScalableSpec

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.metadata.key}"


def cluster_name(source: Scalable | MachineObject, group: str) -> str:
    return source.spec.cluster_name or source.metadata.labels.get(f"{group}/cluster-name", "")
