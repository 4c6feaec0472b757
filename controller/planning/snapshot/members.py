"""The members of a group: each Machine joined with its Node, and how far along it is."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from controller.model.facts.selectors import Amounts
from controller.model.names import ACCELERATOR_LABEL, DRA_GPUS, GPU_RESOURCES
from controller.model.reason import Reason
from controller.model.reasons import promises as reasons
from controller.model.settings import Settings
from controller.planning.snapshot import taints
from controller.planning.snapshot.clock import PassClock
from controller.planning.snapshot.pairing import is_same_instance
from controller.state.view import View

LABEL_PATIENCE = timedelta(minutes=3)
"""Cluster API, CSI drivers and feature discovery label a node only after it has registered."""
BOOT_PATIENCE = 1 / 3
"""For this share of the startup time, an unexpected taint or a missing GPU may yet pass."""
BOOT_TAINT_PATIENCE = 4 / 5
"""The share for a taint seen at earlier boots. If it stays, we must learn that in time."""


class MemberState(Enum):
    STARTING = auto()
    """Capacity on its way, which a promise must account for. Includes an in-place update."""
    USABLE = auto()
    UNREADY = auto()
    LOST = auto()
    """Its Node is gone, as after a spot instance is reclaimed, and Cluster API agrees."""
    LEAVING = auto()


class Member(NamedTuple):
    """A tuple, because every pass makes one for each Machine."""

    key: str
    """The Machine's key. Only in a MachinePool without Machines is it the node's name."""
    machine: Machine | None
    node: Node | None
    created: datetime
    current: bool
    """It was made from, or updated to, the group's present template."""
    state: MemberState
    waiting_for: Reason | None
    ambiguous: bool = False
    """Its Node may be another Machine's."""

    @property
    def is_updating(self) -> bool:
        return bool(self.machine and self.machine.updating)


class NodeFinder:
    """Joins on the nodeRef first and on the whole providerID second, never on a part of it."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.settled: dict[str, tuple[object, tuple[Member, ...]]] = {}
        """By group: members that neither the clock nor the ledger bears on, after what does."""

    @cached_property
    def _by_provider_id(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self._view.nodes.values():
            if node.provider_id:
                found[node.provider_id.casefold()].append(node)
        return found

    @cached_property
    def _claims(self) -> dict[tuple[str, str], int]:
        claims: dict[tuple[str, str], int] = defaultdict(int)
        for machine in self._view.machines.values():
            claims[machine.cluster, machine.node] += 1
        return claims

    def with_id(self, provider_id: str) -> list[Node]:
        return self._by_provider_id.get(provider_id.casefold(), [])

    def of(self, machine: Machine) -> tuple[Node | None, bool]:
        """The Machine's Node, and whether that is in doubt."""
        same_id = self.with_id(machine.provider_id)
        if node := self._view.nodes.get(machine.node):
            shared = len(same_id) > 1 or self._claims[machine.cluster, machine.node] > 1
            return node, shared or not is_same_instance(machine, node)
        if len(same_id) == 1:
            return same_id[0], bool(machine.node)
        return None, bool(same_id)


@dataclass(frozen=True, slots=True)
class Expectations:
    """What the members of one group are held to."""

    settings: Settings
    resources: tuple[str, ...]
    """The extended resources that a node of the current template must advertise."""
    former_resources: tuple[str, ...]
    """Those that it had before an edit of the template, and may still get."""
    devices: Amounts
    """How many DRA devices stand for each resource. They may come pool by pool."""
    labels: tuple[str, ...]
    taints: frozenset[str]
    """The keys of those that are known to stay."""
    boot_taints: tuple[str, ...]
    awaited: frozenset[str]
    birth: Callable[[Node], datetime]
    clock: PassClock

    def judge(
        self, machine: Machine | None, node: Node | None, current: bool
    ) -> tuple[MemberState, Reason | None]:
        if (machine and machine.deleting) or (node and node.deleting):
            return MemberState.LEAVING, None
        if machine and machine.updating:
            return MemberState.STARTING, reasons.UpdatingInPlace(machine.key)
        awaited = machine is not None and machine.key in self.awaited
        if node is None:
            return self._judge_nodeless(machine, awaited)

        fault = self._fault(node)
        newcomer_fault = self._missing_resource(node)
        # A node that a rollout has overtaken most likely gets what its successors get.
        if newcomer_fault and not (current or self._is_within(node, BOOT_PATIENCE)):
            newcomer_fault = None
        if awaited:
            newcomer_fault = self._unfinished(node, current) or newcomer_fault
        if (fault or newcomer_fault) and (awaited or self._is_new(node)):
            return MemberState.STARTING, fault or newcomer_fault
        return (MemberState.UNREADY if fault else MemberState.USABLE), fault or newcomer_fault

    def _judge_nodeless(self, machine: Machine | None, awaited: bool) -> tuple[MemberState, Reason]:
        if machine and machine.node_deleted:
            return MemberState.LOST, reasons.NodeLost(machine.node)
        if machine and machine.node:
            # It did register. Either our watch of Nodes lags, or Cluster API's does.
            deadline = machine.created + self.settings.max_node_provision_time
            starting = awaited or not self.clock.has_passed(deadline)
            state = MemberState.STARTING if starting else MemberState.UNREADY
            return state, reasons.NodeNotReady(machine.node)
        if machine and machine.failure:
            return MemberState.STARTING, reasons.MachineFailed(machine.failure)
        if machine and machine.refusal:
            return MemberState.STARTING, reasons.ProviderRefused(machine.refusal)
        return MemberState.STARTING, reasons.NoNodeYet(machine.progress if machine else "")

    def _unfinished(self, node: Node, current: bool) -> Reason | None:
        """What a promised node may still be waiting for. On another node it is someone's choice."""
        if node.cordoned:
            return reasons.NodeStartedCordoned(node.key)
        missing = next((key for key in self.labels if key not in node.labels), None)
        if missing and not self.clock.has_passed(self.birth(node) + LABEL_PATIENCE):
            return reasons.LabelNotSetYet(node.key, missing)
        for resource in self.former_resources if current else ():
            if not node.allocatable.get(resource) and self._is_within(node, BOOT_PATIENCE):
                return reasons.ResourceNotAdvertised(node.key, resource)
        for resource, count in self.devices.items() if current else ():
            if node.allocatable.get(resource, 0) < count and self._is_within(node, BOOT_PATIENCE):
                return reasons.ResourceNotAdvertised(node.key, resource)
        for taint in taints.lasting(node.taints, self.settings):
            is_news = taint.key not in self.taints and taint.effect != "PreferNoSchedule"
            patience = BOOT_TAINT_PATIENCE if taint.key in self.boot_taints else BOOT_PATIENCE
            if is_news and self._is_within(node, patience):
                return reasons.StartupTaintPresent(node.key, taint.key)
        return None

    def _is_within(self, node: Node, share: float) -> bool:
        deadline = self.birth(node) + share * self.settings.max_node_startup_time
        return not self.clock.has_passed(deadline)

    def _is_new(self, node: Node) -> bool:
        """For a node that no promise waits for. It has to be new by both clocks."""
        deadline = min(node.created, self.birth(node)) + self.settings.max_node_startup_time
        return not node.cordoned and not self.clock.has_passed(deadline)

    def _fault(self, node: Node) -> Reason | None:
        if not taints.is_ready(node):
            return reasons.NodeNotReady(node.key)
        for taint in node.taints:
            if taints.is_startup(taint, self.settings):
                return reasons.StartupTaintPresent(node.key, taint.key)
        is_labelled = ACCELERATOR_LABEL in node.labels and not node.pools
        if is_labelled and not any(map(node.allocatable.get, GPU_RESOURCES)):
            return self._missing_resource(node) or reasons.ResourceNotAdvertised(node.key, "a GPU")
        return None

    def _missing_resource(self, node: Node) -> Reason | None:
        """A GPU that the provider has named may come through DRA instead."""
        for resource in self.resources:
            is_by_dra = resource in GPU_RESOURCES and DRA_GPUS in node.dra_resources
            if not (is_by_dra or node.allocatable.get(resource)):
                return reasons.ResourceNotAdvertised(node.key, resource)
        return None
