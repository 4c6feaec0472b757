"""Repacks an order into the cheapest mix of groups, for the `cheapest` expander.

The rounds of the planner have settled which pods get a node, under every rule and limit. Here the
same pods go on other nodes if that costs less. A pod whose rules count by zone keeps its zone, so
that the counts which the rounds have checked stay as they are.

A ReplicaSet creates some 20 pods a second, and a node is bought for the first at once. To choose
for each handful would give a fleet of small nodes. So the mix is chosen for the pods that are sure
to follow too, and of that only the nodes are bought that the present pods need.
"""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from controller.model.facts.pods import Pod, Shape
from controller.model.money import total
from controller.model.names import HOSTNAME_LABEL
from controller.model.reason import Reason
from controller.model.reasons.limits import ForGroup
from controller.model.reasons.prices import NotInCheapestMix
from controller.model.reasons.scale_up import LostToExpander
from controller.planning.costs import costs_of
from controller.planning.scale_up import mix
from controller.planning.scale_up.binpacking import Batch
from controller.planning.scale_up.companions import MOST_PODS_PER_NODE, affinity_sets
from controller.planning.scale_up.expanders import priority_of
from controller.planning.scale_up.order import CandidateGroup, Order
from controller.planning.scale_up.planner import ScaleUpPlanner
from controller.planning.snapshot.replicas import missing_replicas
from controller.scheduling.rooms import domains, separates_own_kind
from controller.scheduling.sandbox import Sandbox

MIXED_NODE = "mixed:"
MOST_FORESEEN = 1000


class _Kind(NamedTuple):
    """Pods that are interchangeable, with the groups that may take them."""

    pods: Batch
    groups: frozenset[str]


def buy_cheapest_mix(planner: ScaleUpPlanner, sandbox: Sandbox, batches: list[Batch]) -> None:
    """Replaces `planner.order`, or leaves it and the sandbox as they were."""
    chain = [name for name in planner.order.snapshot.settings.expander[:2] if name != "priority"]
    if chain[:1] == ["cheapest"] and planner.order.nodes and len(planner.candidates) > 1:
        start = sandbox.mark()
        if cheaper := _Repacking(planner, sandbox, batches).order():
            planner.order = cheaper
        else:
            sandbox.rollback(start)


class _Repacking:
    def __init__(self, planner: ScaleUpPlanner, sandbox: Sandbox, batches: list[Batch]) -> None:
        self._planner = planner
        self._sandbox = sandbox
        self._first = first = planner.order
        self._costs = costs_of(first.snapshot)
        prices = {key: self._costs.of_group(each.group) for key, each in planner.candidates.items()}
        self._prices = {
            key: price for key, price in prices.items() if not isinstance(price, Reason)
        }
        tied = {
            sandbox.equivalence_key(batch[0])
            for related in affinity_sets(sandbox, batches)
            for batch in related.batches
            if related.has_followers or sandbox.view.shapes[batch[0].shape].affinity
        }
        self._order = Order.empty(first.snapshot)
        self._loose: list[str] = []
        """The nodes of the first order that are repacked."""
        for name, candidate in first.nodes.items():
            pods = first.placed[name]
            if self._sells(candidate) and tied.isdisjoint(map(sandbox.equivalence_key, pods)):
                self._loose.append(name)
            else:
                self._order.add(candidate, name)
                self._order.placed[name] = pods

    def order(self) -> Order | None:
        kinds, loads = self._kinds()
        sellers = self._sellers(kinds)
        if len(sellers) < 2:
            return None
        wanted, types = self._problem(kinds, sellers)
        index = {each.key: number for number, alike in enumerate(sellers) for each in alike}
        first = [
            mix.Purchase(index[self._first.nodes[name].key], tuple(loads[name].items()))
            for name in self._loose
        ]
        found = self._with_foresight(kinds, wanted, types)
        if found is None and (found := mix.better_than(first, wanted, types)) is None:
            return None
        if not all(self._buy(each, kinds, sellers[each.type]) for each in found):
            return None
        for name in self._loose:
            self._sandbox.remove_node(name)
        self._explain()
        return self._order

    def _with_foresight(
        self, kinds: list[_Kind], wanted: list[mix.Wanted], types: list[mix.NodeType]
    ) -> list[mix.Purchase] | None:
        """None unless more such pods are coming."""
        snapshot, shapes = self._first.snapshot, self._sandbox.view.shapes
        missing = snapshot.memo(missing_replicas)
        coming = Counter({key: min(count, MOST_FORESEEN) for key, count in missing.items()})
        unjudged = (pod for pod in snapshot.view.unbound_pods.values() if _awaits_scheduler(pod))
        coming.update(shapes[pod.shape].controller for pod in unjudged)
        owners = [shapes[kind.pods[0].shape].controller for kind in kinds]
        shares = Counter(owners)
        more = [max(0, coming[key]) // shares[key] if key else 0 for key in owners]
        if not any(more):
            return None
        later = [each._replace(pods=each.pods + n) for each, n in zip(wanted, more, strict=True)]
        whole = mix.cheapest_mix(later, types)
        return whole and mix.first_part(whole, wanted, types)

    def _sells(self, candidate: CandidateGroup) -> bool:
        is_busy = candidate.overshoot or candidate.group.write_under_way
        return candidate.key in self._prices and not is_busy

    def _kinds(self) -> tuple[list[_Kind], dict[str, Counter[int]]]:
        """In the order of the scheduler's queue, with how many of each the loose nodes have."""
        sandbox, shapes = self._sandbox, self._sandbox.view.shapes
        placed = [(pod, name) for name in self._loose for pod in self._first.placed[name]]
        placed.sort(key=lambda each: (-shapes[each[0].shape].priority, each[0].created))
        numbers: dict[Hashable, int] = {}
        kinds, loads = list[_Kind](), {name: Counter[int]() for name in self._loose}
        for pod, name in placed:
            terms = self._terms(shapes[pod.shape], self._first.nodes[name])
            number = numbers.setdefault((sandbox.equivalence_key(pod), terms), len(kinds))
            if number == len(kinds):
                able = self._planner.fit.groups_for(pod).values()
                groups = (g.key for g in able if self._terms(shapes[pod.shape], g) == terms)
                kinds.append(_Kind([], frozenset(groups)))
            kinds[number].pods.append(pod)
            loads[name][number] += 1
        return kinds, loads

    def _terms(self, shape: Shape, candidate: CandidateGroup) -> Hashable:
        """What must stay the same when a pod gets a node of another group."""
        by_priority = self._first.snapshot.settings.expander[0] == "priority"
        priority = priority_of(candidate.key, self._planner.priorities) if by_priority else None
        return priority, domains(shape, candidate.template.node)

    def _sellers(self, kinds: list[_Kind]) -> list[list[CandidateGroup]]:
        """Groups that are alike for these pods are one type of node. The first order's lead."""
        alike: dict[Hashable, list[CandidateGroup]] = {}
        candidates = [*filter(self._sells, self._planner.candidates.values())]
        for each in sorted(candidates, key=lambda each: not self._first.counts[each.key]):
            if any(suits := tuple(each.key in kind.groups for kind in kinds)):
                free = tuple(sorted(each.template.free.items()))
                alike.setdefault((self._prices[each.key], free, suits), []).append(each)
        return [*alike.values()]

    def _problem(
        self, kinds: list[_Kind], sellers: list[list[CandidateGroup]]
    ) -> tuple[list[mix.Wanted], list[mix.NodeType]]:
        shapes = [self._sandbox.view.shapes[kind.pods[0].shape] for kind in kinds]
        needs = [self._sandbox.needs(kind.pods[0]) for kind in kinds]
        resources = sorted({name for each in needs for name in each})
        wanted = [
            mix.Wanted(
                tuple(needed.get(name, 0) for name in resources),
                len(kind.pods),
                {number for number, alike in enumerate(sellers) if alike[0].key in kind.groups},
                _most_per_node(shape) or MOST_PODS_PER_NODE,
            )
            for kind, shape, needed in zip(kinds, shapes, needs, strict=True)
        ]
        types = [
            mix.NodeType(
                self._costs.in_units(self._prices[alike[0].key]),
                tuple(alike[0].template.free.get(name, 0) for name in resources),
                sum(map(self._order.room, alike)),
            )
            for alike in sellers
        ]
        return wanted, types

    def _buy(self, node: mix.Purchase, kinds: list[_Kind], alike: list[CandidateGroup]) -> bool:
        """False if a limit or a filter refuses what the arithmetic has allowed."""
        sandbox, order = self._sandbox, self._order
        similar = [
            each
            for each in self._planner.with_similar(alike[0])
            if self._sells(each) and all(each.key in kinds[kind].groups for kind, _ in node.pods)
        ]
        similar.sort(key=lambda each: each.group.size + order.counts[each.key])
        if not (candidate := next((g for g in (*similar, *alike) if not order.blocker(g)), None)):
            return False
        name = candidate.template.add_to(sandbox, f"{MIXED_NODE}{len(order.nodes)}")
        order.add(candidate, name)
        order.placed[name] = [kinds[k].pods.pop(0) for k, count in node.pods for _ in range(count)]
        for pod in order.placed[name]:
            sandbox.unplace(pod)
            if not sandbox.fill([pod], name):
                return False
        return True

    def _explain(self) -> None:
        chosen = self._order.counts
        price = total(
            self._prices[each.key]
            for each in self._order.nodes.values()
            if each.key in self._prices
        )
        passed_over = NotInCheapestMix(price, self._costs.assumed)
        reasons: dict[str, Reason] = dict.fromkeys(self._first.counts, passed_over)
        for other in (other for each in self._first.rejected.values() for other in each):
            lost = isinstance(other.reason, LostToExpander) and other.reason.expander != "priority"
            reasons.setdefault(other.group, passed_over if lost else other.reason)
        rejected = [ForGroup(key, reason) for key, reason in reasons.items() if not chosen[key]]
        self._order.rejected = dict.fromkeys(chosen, rejected)


def _awaits_scheduler(pod: Pod) -> bool:
    return pod.unschedulable is None and not (pod.gated or pod.nominated or pod.deleting)


def _most_per_node(shape: Shape) -> int | None:
    if shape.host_ports or any(separates_own_kind(term, shape) for term in shape.anti_affinity):
        return 1
    by_node = (rule for rule in shape.spread if rule.term.topology_key == HOSTNAME_LABEL)
    return min((rule.max_skew for rule in by_node), default=None)
