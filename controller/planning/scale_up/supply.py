"""The cluster as it will be once what is under way has finished."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from controller.model.events.scale_up import Load
from controller.model.events.traces import NodeLeftoversFound
from controller.model.facts.nodes import Node
from controller.model.names import FENCE_TAINT
from controller.model.reason import Reason
from controller.model.reasons.limits import Paused
from controller.model.reasons.promises import SlotBlocked, UpdatingInPlace
from controller.planning.demand.sources import demand_of
from controller.planning.demand.units import PodDemand
from controller.planning.scale_up.reservations import reserve
from controller.planning.snapshot import taints
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import Member, MemberState
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.snapshot.pods import expendable_shapes
from controller.planning.templates.template import Template, templates_of
from controller.scheduling.node_rules import CORDON_TAINT
from controller.scheduling.sandbox import Sandbox
from controller.state.growth import Promise
from controller.state.view import View

DRAIN_PATIENCE = timedelta(minutes=2)
"""A slot behind a deleting Machine counts as on its way this long. A drain can last for ever."""
CLEARING_PATIENCE = timedelta(seconds=15)
"""A stale fence counts as lifted for this long after that was decided. The write may fail."""


@dataclass(frozen=True, slots=True)
class UpcomingNode:
    """A node that a promise says is on its way."""

    group: str
    promise: int
    held: Reason | None
    planned: tuple[Load, ...]
    machine: str = ""
    """Empty for a slot that has none yet."""


class Supply:
    """A sandbox without the nodes that are leaving, and with those that are promised."""

    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self._snapshot = snapshot
        self.placeholder_demand = [
            demand
            for demand in demand_of(snapshot)
            if isinstance(demand, PodDemand) and demand.placeholder_shapes
        ]
        shapes = [shape for each in self.placeholder_demand for shape in each.placeholder_shapes]
        self.sandbox = Sandbox(snapshot.view.with_shapes(shapes))
        self.promised: dict[str, UpcomingNode] = {}
        self.leaving = dict.fromkeys(snapshot.leaving)
        """An ordered set. A node being drained stops being a spread domain only once it is gone."""
        self._pods_without_node = len(snapshot.view.unbound_pods)
        self._pods_without_node += sum(len(demand.pods) for demand in self.placeholder_demand)
        for name in self.leaving:
            self._pods_without_node += len(snapshot.view.pods_by_node[name])
            self.sandbox.remove_node(name)
        for node in _being_cleared(snapshot):
            if node.key not in self.leaving:
                self.sandbox.replace_node(node)
        for group in snapshot.node_groups:
            for promise in group.record.promises:
                if not promise.broken and (template := _expected(snapshot, group)):
                    self._add(group, promise, template)
        ignored = (n for n in snapshot.ledger.set_aside.of("node") if snapshot.ignores("node", n))
        absent = {*self.promised, *self.leaving, *ignored}
        self.free = [name for name in snapshot.state.derived(_ready, Node) if name not in absent]
        self.reserved = reserve(snapshot, self.sandbox, self.leaving)
        """By pod: those that have no node yet, and are in the sandbox on the one held for them."""

    def nodes_for(self, demand: PodDemand) -> list[str]:
        """In the order of packing."""
        free = self._holding_order if demand.placeholder_shapes else self.free
        if not demand.group:
            return [*free, *self.promised]
        members = {
            each.node.key for each in self._snapshot.groups[demand.group].members if each.node
        }
        promised = (name for name, node in self.promised.items() if node.group == demand.group)
        return [*filter(members.__contains__, free), *promised]

    @cached_property
    def _holding_order(self) -> list[str]:
        """Placeholders take the nodes that would stay anyway, so that the others may go.

        Scale-up and scale-down share this order. To remove a node without placeholders then leaves
        their packing as it is, so no node is removed by the one and bought again by the other.
        That is why a group's minimum counts for its fullest nodes, whatever its present size.
        """
        snapshot, view = self._snapshot, self._snapshot.view
        replaced, counted = snapshot.ledger.changes.reserved_nodes(), Counter[str]()

        def load(name: str) -> float:
            cpu = view.nodes[name].allocatable.get("cpu", 0)
            return view.requested(name).get("cpu", 0) / max(1, cpu)

        def stays(name: str) -> bool:
            group = snapshot.membership.get(name, (None,))[0]
            if not group or group.spec.excluded:
                return True
            counted[group.key] += 1
            return counted[group.key] <= group.minimum or view.nodes[name].scale_down_disabled

        fullest_first = sorted(self.free, key=lambda name: (-load(name), name))
        staying = {*filter(stays, fullest_first)}
        return sorted(fullest_first, key=lambda name: (name in replaced, name not in staying))

    def unplace_expendable_pods(self) -> None:
        view = self._snapshot.view
        for key in expendable_shapes(view, self._snapshot.settings):
            for pod in view.pods_by_shape[key].values():
                self.sandbox.unplace(pod)

    def _add(self, group: NodeGroup, promise: Promise, template: Template) -> None:
        coming: list[Member | None] = [*group.awaited_by(promise)]
        if self._vacancies_will_fill(group, promise):
            # Replicas can be set to billions. No pod can use more than one of those nodes.
            usable = max(len(promise.nodes), self._pods_without_node)
            coming += [None] * min(promise.vacancies, usable)
        # The nodes that have arrived took the first plans; an adopted promise has none.
        plans = [*[()] * len(coming), *promise.nodes][-len(coming) :]
        for index, (member, planned) in enumerate(zip(coming, plans, strict=False)):
            if member and member.node:
                name = member.node.key
                is_new = member.key not in promise.registered
                self._start(member.node, member, group, template, is_new)
            elif member and member.machine and member.machine.failure:
                continue
            else:
                name = f"promised:{promise.id}:{index}"
                template.add_to(self.sandbox, name)
            machine = member.key if member else ""
            self.promised[name] = UpcomingNode(
                group.key, promise.id, promise.held, planned, machine
            )

    def _start(
        self, node: Node, member: Member, group: NodeGroup, template: Template, is_new: bool
    ) -> None:
        """Shows a node that is starting as it will be when it has started."""
        if not member.current or isinstance(member.waiting_for, UpdatingInPlace):
            lasting = taints.lasting(node.taints, group.settings)
            # An update in place adds no device, but may begin before a new node has shown its own.
            if is_new or not isinstance(member.waiting_for, UpdatingInPlace):
                promised = template.node.allocatable.items()
                late = {k: v for k, v in promised if "/" in k and not node.allocatable.get(k)}
                node = replace(node, allocatable={**node.allocatable, **late})
                if not node.pools:
                    pools, resources = template.node.pools, template.node.dra_resources
                    node = replace(node, pools=pools, dra_resources=resources)
            self.sandbox.replace_node(replace(node, taints=lasting, cordoned=False))
            return
        # Until it is usable, a new node is simulated as its template. Were it shown as it is, and
        # smaller than the template, its pods would seem not to fit and buy the same node again.
        shapes = self._snapshot.view.shapes
        bound = self.sandbox.pods_on(node.key)
        workloads = [pod for pod in bound if not shapes[pod.shape].belongs_to_node]
        self.sandbox.remove_node(node.key)
        template.add_to(self.sandbox, node.key)
        for pod in workloads:
            self.sandbox.place(pod, node.key)

    def _vacancies_will_fill(self, group: NodeGroup, promise: Promise) -> bool:
        if isinstance(promise.held, Paused):
            return False
        if not isinstance(promise.held, SlotBlocked):
            return True
        # Pods that a rollout displaces wait for the replacement, however slow the drain.
        patience = group.settings.max_node_provision_time if group.is_split else DRAIN_PATIENCE
        deletions = [
            member.machine.deleting
            for member in group.having(MemberState.LEAVING)
            if member.machine and member.machine.deleting
        ]
        return bool(deletions) and not self._snapshot.clock.has_passed(max(deletions) + patience)


def _ready(view: View) -> list[str]:
    return [name for name, node in view.nodes.items() if taints.is_ready(node)]


def _expected(snapshot: ClusterSnapshot, group: NodeGroup) -> Template | None:
    """What the group's promised nodes will be like.

    After an edit, nothing may describe them for a while. They still come, most likely much like
    the nodes before them, and not to count them would buy the same room elsewhere.
    """
    templates = templates_of(snapshot)
    if isinstance(template := templates.of(group), Template):
        return template
    nodes = [member.node for member in group.having(MemberState.USABLE) if member.node]
    return templates.twin_of(nodes[-1], group) if nodes else None


def _being_cleared(snapshot: ClusterSnapshot) -> Iterator[Node]:
    """The nodes that are about to lose a stale fence, as they will be then."""
    for cleanup in snapshot.ledger.changes.cleanups.values():
        intent = cleanup.intent
        if not isinstance(intent, NodeLeftoversFound):
            continue
        if snapshot.clock.has_passed(cleanup.decided + CLEARING_PATIENCE):
            continue
        for name in (*intent.ours, *intent.inherited):
            if (node := snapshot.view.nodes.get(name)) and taints.is_fenced(node):
                # A cordon that turns out to be a person's stays, and the next pass sees that.
                kept = tuple(t for t in node.taints if t.key not in (FENCE_TAINT, CORDON_TAINT.key))
                yield replace(node, taints=kept, cordoned=False)
