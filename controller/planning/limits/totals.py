"""Totals over the whole cluster, counting what is on its way."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from controller.model.facts.capacity import CapacityQuota
from controller.model.facts.nodes import Node
from controller.model.names import ACCELERATOR_LABEL, GPU_RESOURCES
from controller.model.reason import Reason
from controller.model.reasons.capacity import QuotaReached
from controller.model.reasons.disruption import ItsGroup
from controller.model.reasons.limits import LimitReached, TotalAtMinimum
from controller.model.settings import Settings
from controller.planning.limits.quotas import QuotaLimit, charges
from controller.planning.limits.sizes import at_minimum
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import MemberState
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.templates.template import Template, templates_of
from controller.state.view import NODE_FACTS, View

GIB = 2**30
NODES, CORES, MEMORY = "max-nodes-total", "cores-total", "memory-total"
BOOTING, PER_SCALE_UP = "max-booting-machines", "max-nodes-per-scaleup"

Limit = str | QuotaLimit
"""Text is a flag."""
_UNKNOWN_NODE: dict[Limit, int] = {NODES: 1}


@dataclass(frozen=True, slots=True)
class Bound:
    least: int
    most: int
    unit: int = 1
    """How many of the counted amount make one of what the flag counts."""


def bounds(settings: Settings) -> dict[str, Bound]:
    """By flag."""
    cores, memory = settings.cores_total, settings.memory_total
    found = {
        CORES: Bound(cores.minimum * 1000, cores.maximum * 1000, 1000),
        MEMORY: Bound(memory.minimum * GIB, memory.maximum * GIB, GIB),
    }
    for gpu in settings.gpu_total:
        found[f"gpu-total={gpu.gpu_type}"] = Bound(gpu.minimum, gpu.maximum)
    for flag, most in (
        (NODES, settings.max_nodes_total),
        (BOOTING, settings.max_booting_machines),
        (PER_SCALE_UP, settings.max_nodes_per_scaleup),
    ):
        if most:
            found[flag] = Bound(0, most)
    return found


def footprint(node: Node, quotas: Iterable[CapacityQuota] = ()) -> dict[Limit, int]:
    """What a node counts against, by limit. A GPU's type is its label, resource or driver."""
    capacity = node.capacity or node.allocatable
    used: dict[Limit, int] = {
        NODES: 1,
        CORES: capacity.get("cpu", 0),
        MEMORY: capacity.get("memory", 0),
    }
    for resource in GPU_RESOURCES:
        if count := capacity.get(resource):
            drivers = (d.driver for pool in node.pools for d in pool.devices if d.accelerator)
            label = node.labels.get(ACCELERATOR_LABEL, resource)
            for gpu_type in dict.fromkeys((resource, label, *drivers)):
                flag = f"gpu-total={gpu_type}"
                used[flag] = used.get(flag, 0) + count
    if quotas:
        used.update(charges(quotas, node).items())
    return used


def totals(snapshot: ClusterSnapshot) -> Counter[Limit]:
    """Every node that stays, plus every Machine and slot that may yet become one."""
    used = snapshot.state.derived(_of_all_nodes, CapacityQuota, *NODE_FACTS).copy()
    quotas = snapshot.view.all(CapacityQuota).values()
    counted: set[str] = set()
    for group in snapshot.node_groups:
        template = templates_of(snapshot).of(group)
        each = footprint(template.node, quotas) if isinstance(template, Template) else _UNKNOWN_NODE
        # A node that is starting may not advertise its GPUs yet, so its template stands for it.
        starting = [member for member in group.having(MemberState.STARTING) if member.current]
        counted.update(member.node.key for member in starting if member.node)
        coming = len(starting) + group.slots(group.size).total
        used.update({flag: amount * coming for flag, amount in each.items()})
        live = [item for item in group.record.promises if not item.broken and not item.held]
        used[BOOTING] += sum(promise.outstanding for promise in live)
    for name in counted.union(snapshot.leaving):
        used.subtract(footprint(snapshot.view.nodes[name], quotas))
    return used


def _of_all_nodes(view: View) -> Counter[Limit]:
    used, quotas = Counter[Limit](), view.all(CapacityQuota).values()
    for node in view.nodes.values():
        used.update(footprint(node, quotas))
    return used


class Allowance:
    """What the limits leave for this pass to add."""

    def __init__(
        self, limits: dict[Limit, Bound], used: Counter[Limit], quotas: Collection[CapacityQuota]
    ) -> None:
        self._limits = limits
        self._used = used
        self._quotas = quotas

    @staticmethod
    def of(snapshot: ClusterSnapshot) -> "Allowance":
        quotas = [quota for _, quota in sorted(snapshot.view.all(CapacityQuota).items())]
        limits = dict[Limit, Bound](bounds(snapshot.settings).items())
        limits |= {(q.key, name): Bound(0, most) for q in quotas for name, most in q.limits.items()}
        return Allowance(limits, totals(snapshot), quotas)

    def copy(self) -> "Allowance":
        return Allowance(self._limits, self._used.copy(), self._quotas)

    def ignore(self, limit: Limit) -> None:
        self._limits = {each: bound for each, bound in self._limits.items() if each != limit}

    def blocker(self, template: Template, machines: int) -> Reason | None:
        for flag, amount in self._cost(template, machines).items():
            bound = self._limits.get(flag)
            if bound and amount and self._used[flag] + amount > bound.most:
                if isinstance(flag, tuple):
                    return QuotaReached(*flag, bound.most, self._used[flag], amount)
                used, needed = self._used[flag] // bound.unit, -(-amount // bound.unit)
                return LimitReached(flag, bound.most // bound.unit, used, needed)
        return None

    def room(self, template: Template, at_most: int) -> int:
        """For how many nodes."""
        room = (
            (self._limits[flag].most - self._used[flag]) // amount
            for flag, amount in self._cost(template, 1).items()
            if amount and flag in self._limits
        )
        return min([at_most, *room])

    def take(self, template: Template, machines: int) -> None:
        self._used.update(self._cost(template, machines))

    def release(self, template: Template, nodes: int) -> None:
        """For nodes that were on their way."""
        for flag, amount in (footprint(template.node, self._quotas) | {BOOTING: 1}).items():
            self._used[flag] -= amount * nodes

    def _cost(self, template: Template, machines: int) -> dict[Limit, int]:
        """One node can cost more Machines: those that follow when blocked slots open."""
        each = footprint(template.node, self._quotas)
        cost = {flag: amount * machines for flag, amount in each.items()}
        return {**cost, BOOTING: 1, PER_SCALE_UP: 1}


class Minimums:
    """What the groups' minimum sizes and the cluster's minimum totals leave to remove."""

    def __init__(self, snapshot: ClusterSnapshot, *, after_replacements: bool = True) -> None:
        limits = bounds(snapshot.settings)
        self._bounds = {flag: bound for flag, bound in limits.items() if bound.least}
        self._left = totals(snapshot) if self._bounds else Counter[Limit]()
        self._taken = Counter[str]()
        """By group."""
        # They have paid for their new nodes, so their old ones go first.
        for change in snapshot.ledger.changes.replacements if after_replacements else ():
            for victim in change.waiting:
                group, member = snapshot.membership.get(victim.node, (None, None))
                if group and member and member.node:
                    self.take(group, member.node)

    def blocker(self, group: NodeGroup, node: Node) -> Reason | None:
        if minimum := at_minimum(group, self._taken[group.key]):
            return ItsGroup(group.key, minimum)
        for flag, bound in self._bounds.items():
            amount = footprint(node).get(flag, 0)
            left = self._left[flag] - amount
            if amount and left < bound.least:
                return TotalAtMinimum(flag, bound.least // bound.unit, left // bound.unit)
        return None

    def take(self, group: NodeGroup, node: Node) -> None:
        self._taken[group.key] += 1
        if self._bounds:
            self._left.subtract(footprint(node))
