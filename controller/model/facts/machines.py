"""MachineSets, Machines and the rules for draining them."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import AwareDatetime

from controller.model.event import Fact
from controller.model.facts.selectors import Labels, Selector
from controller.model.names import OUR_HOOK_SUFFIX


@dataclass(frozen=True, slots=True)
class MachineSet(Fact):
    """Keyed by `MachineSet/namespace/name`. A standalone one is also a Group with that key."""

    indexed_by = "group"
    uid: str
    group: str
    """The key of its MachineDeployment, or its own."""
    replicas: int
    revision: str
    """Comparable with `Group.revision`."""
    ordinal: int = 0
    """Cluster API's revision number: of two sets with one template, the higher is current."""
    created: AwareDatetime | None = None
    paused: bool = False
    moves_machines: bool = False
    """It shrinks by handing its Machines to another set, to be updated in place."""
    ranks_loosely: bool = False
    """When it shrinks, it may delete another Machine before one that is already being deleted."""
    preflight_hold: str = ""
    """Cluster API's message while a preflight check keeps it from creating Machines."""
    creation_error: str = ""
    receipt: tuple[str, ...] = ()
    """The removals for which we have already lowered replicas."""


@dataclass(frozen=True, slots=True)
class Machine(Fact):
    """Keyed by `namespace/name`."""

    indexed_by = "owner"
    uid: str
    cluster: str
    created: AwareDatetime
    owner: str = ""
    """The key of the MachineSet or MachinePool that controls it."""
    labels: Labels = field(default_factory=dict)
    provider_id: str = ""
    node: str = ""
    available: bool = False
    """It counts towards a rollout's availability."""
    unhealthy: bool = False
    """A health check has failed it."""
    failure: str = ""
    """The provider's message, if it has given up for good."""
    refusal: str = ""
    """The provider's message, if it could not create the instance and will try again."""
    node_deleted: bool = False
    """Cluster API has found that the Node is gone."""
    progress: str = ""
    """While it has no node, what its conditions say is missing."""
    updating: bool = False
    """An in-place update is running or about to."""
    paused: bool = False
    marked: bool = False
    """It has the delete-machine annotation."""
    marked_by_us: bool = False
    hooks: tuple[str, ...] = ()
    """The annotation keys of its pre-drain and pre-terminate hooks, ours included."""
    skips_drain: bool = False
    drain_timeout_seconds: int = 0
    deleting: AwareDatetime | None = None
    deletion_phase: str = ""
    """The reason of its Deleting condition."""
    deletion_message: str = ""

    @property
    def hooked_by_us(self) -> bool:
        return any(hook.endswith(OUR_HOOK_SUFFIX) for hook in self.hooks)

    def subjects(self) -> tuple[str, ...]:
        machine = f"machine/{self.key}"
        return (machine, f"node/{self.node}") if self.node else (machine,)

    def describe(self) -> str:
        if self.deleting:
            return f"Machine {self.key} is being deleted {self.deletion_phase}".rstrip()
        if self.node:
            return f"Machine {self.key} has {'lost ' if self.node_deleted else ''}node {self.node}"
        detail = self.failure or self.refusal or self.progress
        return f"Machine {self.key} has no node{': ' if detail else ''}{detail}"


@dataclass(frozen=True, slots=True)
class Refusal(Fact):
    """A Kubernetes Event in which a provider says that it could not create an instance."""

    indexed_by = "machine"
    machine: str
    message: str

    def subjects(self) -> tuple[str, ...]:
        return (f"machine/{self.machine}",)

    def describe(self) -> str:
        return f"Machine {self.machine} got no instance: {self.message}"


@dataclass(frozen=True, slots=True)
class ScopedSelector:
    """Selects by an object's own labels and by those of its Cluster or Namespace."""

    own: Selector = field(default_factory=Selector)
    scope: Selector = field(default_factory=Selector)


@dataclass(frozen=True, slots=True)
class DrainRule(Fact):
    """A MachineDrainRule, keyed by `namespace/name`. No selectors means all."""

    behavior: Literal["Drain", "Skip", "WaitCompleted"]
    machines: tuple[ScopedSelector, ...] = ()
    pods: tuple[ScopedSelector, ...] = ()
    order: int = 0
    """Its pods are evicted once those of every lower order are gone."""
