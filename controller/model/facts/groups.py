"""Cluster API's Clusters, node groups and infrastructure templates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, timedelta
from typing import Literal

from pydantic import AwareDatetime

from controller.model.event import Fact
from controller.model.facts.devices import DevicePool
from controller.model.facts.selectors import Amounts, Labels, Taint
from controller.model.money import Money
from controller.model.reason import Reason
from controller.model.schedules import ScheduledSize


def group_subject(key: str) -> str:
    return f"group/{key}"


@dataclass(frozen=True, slots=True)
class Suspension:
    """What `capstan pause` has stopped. Unlike Cluster API's pause, it binds only us."""

    what: Literal["scale-down", "all"]
    until: AwareDatetime | None = None

    def __str__(self) -> str:
        until = self.until and self.until.astimezone(UTC).strftime(" until %Y-%m-%dT%H:%M:%SZ")
        return f"{self.what}{until or ''}"


@dataclass(frozen=True, slots=True)
class Headroom:
    amount: int
    is_percentage: bool
    """Of what the group's pods request. Otherwise it is in nodes."""


@dataclass(frozen=True, slots=True)
class Cluster(Fact):
    """Keyed by `namespace/name`."""

    paused: bool = False
    labels: Labels = field(default_factory=dict)
    fixed_replicas: tuple[str, ...] = ()
    """The entries of `spec.topology.workers` that set replicas, as `Kind/entry name`."""
    suspension: Suspension | None = None
    resumed: AwareDatetime | None = None


@dataclass(frozen=True, slots=True)
class Declaration:
    """What a group says of its nodes, in its annotations and its Machine template."""

    capacity: Amounts = field(default_factory=dict)
    reserved: Amounts = field(default_factory=dict)
    """The part of capacity that is not allocatable."""
    labels: Labels = field(default_factory=dict)
    """The template's labels that reach a Node, overlaid with the annotation's."""
    taints: tuple[Taint, ...] = ()
    volume_limits: Mapping[str, int] = field(default_factory=dict)
    failure_domain: str = ""
    zone_labels: Labels = field(default_factory=dict)
    """The node labels that the failure domain is declared to stand for."""
    pools: tuple[DevicePool, ...] = ()


@dataclass(frozen=True, slots=True)
class GroupOptions:
    """A group's overrides of the settings with the same names."""

    scale_down_utilization_threshold: float | None = None
    scale_down_gpu_utilization_threshold: float | None = None
    scale_down_unneeded_time: timedelta | None = None
    scale_down_unready_time: timedelta | None = None
    scale_down_min_node_age: timedelta | None = None
    scale_down_during_rollout: bool | None = None
    drain_by: Literal["cluster-api", "autoscaler"] | None = None
    max_node_provision_time: timedelta | None = None
    max_node_startup_time: timedelta | None = None
    template_source: Literal["auto", "declared"] | None = None
    consolidate: bool | None = None
    consolidation_cooldown: timedelta | None = None


@dataclass(frozen=True, slots=True)
class Group(Fact):
    """A MachineDeployment, standalone MachineSet or MachinePool, keyed by `Kind/namespace/name`.

    One that is not ours to scale has a fact too, so that we can say why not.
    """

    uid: str
    cluster: str
    generation: int
    replicas: int
    minimum: int = 0
    maximum: int = 0
    excluded: Reason | None = None
    """Why it is not a node group: no bounds, not selected, malformed bounds, being deleted."""
    mistakes: tuple[Reason, ...] = ()
    """Annotations that were ignored."""
    unread_protection: Reason | None = None
    """A mistake in the minimum or a scale-down option. While there is one, no idle node goes."""
    replicas_manager: str = ""
    """The field manager that last set replicas."""
    topology_entry: str = ""
    """Its entry in the Cluster's topology, in the form of `Cluster.fixed_replicas`."""
    pause: str | None = None
    """The value of the paused annotation, which may be ours."""
    rollout_paused: bool = False
    """A MachineDeployment's `spec.paused`."""
    revision: str = ""
    """A digest of the template fields whose change replaces or updates Machines."""
    rollout_after: AwareDatetime | None = None
    """Once this has passed, every set created before it is old, whatever its revision."""
    on_delete: bool = False
    max_surge: int | str = 1
    max_unavailable: int | str = 0
    """Like `max_surge`, a count or a percentage such as `25%`."""
    infrastructure: str = ""
    """The key of its InfraTemplate."""
    declaration: Declaration = Declaration()
    options: GroupOptions = GroupOptions()
    price: Money | None = None
    provider_ids: tuple[str, ...] = ()
    """The instances of a MachinePool."""
    honours_marks: bool = False
    """A MachinePool whose provider removes a marked Machine before any other."""
    receipt: tuple[str, ...] = ()
    """The removals for which we have already lowered replicas."""
    headroom: Headroom | None = None
    schedule: tuple[ScheduledSize, ...] = ()
    max_booting: int = 0
    suspension: Suspension | None = None
    resumed: AwareDatetime | None = None

    @property
    def kind(self) -> str:
        return self.key.partition("/")[0]

    @property
    def infrastructure_kind(self) -> str:
        """The key of its InfraKind."""
        return self.infrastructure.rpartition("/")[0]

    def subjects(self) -> tuple[str, ...]:
        return (group_subject(self.key),)

    def describe(self) -> str:
        if self.excluded:
            return f"{self.key} is not a node group: {self.excluded.explain()}"
        return f"{self.key} has {self.replicas} replicas, from {self.minimum} to {self.maximum}"


@dataclass(frozen=True, slots=True)
class InfraTemplate(Fact):
    """An infrastructure machine template or pool, keyed by `Kind.group/namespace/name`."""

    capacity: Amounts = field(default_factory=dict)
    architecture: str = ""
    operating_system: str = ""
    revision: str = ""
    """A digest of a pool's spec. Unlike a template, that is edited in place."""
    instance_type: str = ""
    spot: bool = False


@dataclass(frozen=True, slots=True)
class InfraKind(Fact):
    """We have tried to list one kind of template in one namespace: `Kind.group/namespace`.

    Until then, the absence of an InfraTemplate means nothing.
    """

    error: str = ""

    def describe(self) -> str:
        return f"Templates of {self.key} are {f'not read: {self.error}' if self.error else 'read'}"


@dataclass(frozen=True, slots=True)
class Unwatched(Fact):
    """An optional kind that we may not read, keyed by `Kind[/namespace]`.

    Its objects may exist, but they have no facts.
    """

    error: str

    def describe(self) -> str:
        return f"{self.key} is not watched: {self.error}"


@dataclass(frozen=True, slots=True)
class Priorities(Fact):
    """The priority expander's ConfigMap, keyed by `namespace/name`."""

    tiers: tuple[tuple[int, tuple[str, ...]], ...] = ()
    """Each priority with its RE2 patterns, highest first."""
    problem: Reason | None = None


@dataclass(frozen=True, slots=True)
class Unreadable(Fact):
    """An object that could not be turned into its fact, keyed by `Kind/[namespace/]name`."""

    indexed_by = "node"
    problem: str
    node: str = ""
    """The node that it is bound to, whose load is therefore unknown."""

    def describe(self) -> str:
        return f"{self.key} is ignored: {self.problem}"
