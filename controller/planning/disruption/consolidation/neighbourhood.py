"""A few dozen nodes that are searched together, so that the work grows only with the cluster."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from controller.model.facts.pods import Pod
from controller.model.money import total
from controller.model.names import ZONE_LABEL
from controller.model.reason import Reason
from controller.model.reasons.consolidation import Bill, ConsolidationOff, EvictionsSpent
from controller.model.reasons.disruption import OnItsWayOut
from controller.planning.disruption.blockers.nodes import do_not_disrupt, kept_by_pod
from controller.planning.disruption.blockers.pods import protected_pod
from controller.planning.disruption.candidates import Candidate, Candidates
from controller.planning.disruption.consolidation import holds
from controller.planning.disruption.consolidation.market import Market
from controller.planning.disruption.consolidation.moves import Host, Move, Offer
from controller.planning.disruption.consolidation.search import MOST_OF_ONE_OFFER, QUICK, Search
from controller.planning.disruption.consolidation.weights import disruption
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.pods import pods_on
from controller.scheduling.rooms import Rooms
from controller.state.consolidation import evicted_from

T = TypeVar("T")

MOST_NODES = 40
NEIGHBOURHOODS_PER_PART = 10
"""One pass searches one part of the cluster."""
WORK_PER_SEARCH = 5_000_000
MOST_WORK = 400_000
"""For the estimates of all neighbourhoods, and for that of one."""
WORK_PER_POD = 160
"""Only as many nodes may go as have the pods that the work allows at this rate."""


def partition(snapshot: ClusterSnapshot) -> list[list[list[str]]]:
    """Parts, their neighbourhoods, and their nodes.

    The nodes of a group are kept together, and so are groups with the same taints, since they take
    the same pods.
    """

    def place(name: str) -> tuple[list[str], str, str]:
        taints = snapshot.view.nodes[name].taints
        group, _ = snapshot.membership.get(name, (None, None))
        keys = sorted(each.key for each in taints if each.effect != "PreferNoSchedule")
        return keys, group.key if group else "", name

    neighbourhoods = _split(sorted(snapshot.view.nodes, key=place), MOST_NODES)
    return _split(neighbourhoods, NEIGHBOURHOODS_PER_PART)


def _split(items: list[T], most: int) -> list[list[T]]:
    count = max(1, -(-len(items) // most))
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


class Neighbourhood:
    def __init__(self, market: Market, names: Sequence[str], among: int, first: str = "") -> None:
        """It is one `among` so many, which share the work. The node `first` is always weighed."""
        market.give_way()
        self.work = min(MOST_WORK, WORK_PER_SEARCH // among)
        self.is_everything = len(names) == len(market.snapshot.view.nodes)
        self.market = market
        self._snapshot = snapshot = market.snapshot
        self._candidates = Candidates(snapshot, only=names)
        self.prices = {name: price for name in names if (price := self._price(name)) is not None}
        self._names = [name for name in names if market.simulation.is_target(name)]
        self._names.sort(key=lambda name: (name != first, *self._turn(name)))
        self._moving: dict[str, list[Pod]] = {}
        """By node that may go."""
        most_pods = self.work // WORK_PER_POD
        for name in self._names:
            if most_pods > 0 and not self.blocker(name):
                self._moving[name] = market.simulation.pods_to_move(name)
                most_pods -= len(self._moving[name])
        pods = (pod for each in self._moving.values() for pod in each)
        self._rooms = Rooms(market.simulation.sandbox, pods, self._names)

    def blocker(self, name: str) -> Reason | None:
        """Why the node stays, whatever that costs, and even with consolidation on."""
        snapshot, candidate = self._snapshot, self._candidates.eligible.get(name)
        if candidate is None:
            return self._candidates.blocked.get(name, OnItsWayOut())
        node, member = candidate.node, candidate.member
        price = self.market.costs.of_node(candidate.group, node, current=member.current)
        return (
            (None if candidate.ready else member.waiting_for)
            or (price if isinstance(price, Reason) else None)
            or kept_by_pod(snapshot, candidate.machine, node)
            or do_not_disrupt(node)
            or protected_pod(snapshot.clock, (pod for pod, _ in pods_on(snapshot.view, name)))
            or self.market.simulation.needed.get(name)
        )

    def hold(self, name: str) -> Reason | None:
        """Why a node without a blocker may not go just now."""
        candidate = self._candidates.eligible[name]
        return holds.node_blocker(self._snapshot, candidate) or self.market.budgets.queue_blocker(
            candidate
        )

    @cached_property
    def hosts(self) -> list[Host]:
        """As if nothing were on hold."""
        costs, nodes = self.market.costs, self._snapshot.view.nodes
        units = {name: costs.in_units(price) for name, price in self.prices.items()}
        cores = sum(nodes[name].allocatable.get("cpu", 0) for name in units) / 1000
        core_price, hosts = sum(units.values()) / (cores or 1), []
        for name in self._names:
            host = Host(units.get(name, 0), self._rooms.room(name))
            if name in self._moving:
                kinds = [self._rooms.kinds[pod.key] for pod in self._moving[name]]
                kinds.sort(key=lambda kind: (-kind.cpu, -kind.memory))
                worth = disruption(self._snapshot, self._evicted(name), core_price)
                host = replace(host, pods=kinds, disruption=worth)
            hosts.append(host)
        return hosts

    def hosts_now(self) -> list[Host]:
        """A node that will go once its hold ends takes no pods, or they would be moved back."""
        due = {victim.name for move in self.quick_moves for victim in move.victims}
        idle, hosts = self._snapshot.ledger.idleness.timers, []
        for host in self.hosts:
            hold = self.hold(host.name) if host.may_go else None
            may_last = isinstance(hold, ConsolidationOff | EvictionsSpent)
            if not hold:
                hosts.append(host)
            elif host.name not in idle and (may_last or host.name not in due):
                hosts.append(replace(host, disruption=None))
        return hosts

    @cached_property
    def all_offers(self) -> list[Offer]:
        """Also those of groups that cannot grow. The best value for these pods comes first."""
        market, sandbox = self.market, self.market.simulation.sandbox
        offers: dict[Hashable, Offer] = {}
        sellers = sorted(market.sellers.items(), key=lambda each: -each[1].room)
        for key, seller in sellers if self._moving else ():
            mark, template = sandbox.mark(), seller.candidate.template
            if any(suits := self._rooms.admit(template.add_to(sandbox, key))):
                room, price = self._rooms.room(key), market.costs.in_units(seller.price)
                # Of groups that differ in nothing that counts here, one is enough if it has room.
                scarce = key if 0 < seller.room < MOST_OF_ONE_OFFER else ""
                where = template.node.labels.get(ZONE_LABEL), market.priority(key)
                likeness = price, room.cpu, room.memory, room.others, suits, where, scarce
                offers.setdefault(likeness, Offer(price, room))
            sandbox.rollback(mark)
        kinds = self._rooms.kinds.values()
        cpu, memory = sum(each.cpu for each in kinds), sum(each.memory for each in kinds)
        return sorted(offers.values(), key=lambda each: each.cost_of(cpu, memory))

    @property
    def offers(self) -> list[Offer]:
        return [each for each in self.all_offers if self.market.sellers[each.name].room]

    @cached_property
    def quick_moves(self) -> list[Move]:
        """Small moves, each on the outcome of the one before, as if nothing were on hold."""
        moves: list[Move] = []

        def objection(move: Move) -> Reason | None:
            victims, launches = zip(*moves, move, strict=True)
            return self.objection(Move(sum(victims, ()), sum(launches, ())))

        search = Search(self.hosts, self.offers, objection, QUICK, self.work)
        while path := search.best_path():
            moves.append(path[-1])
            search.carry_out(path[-1])
        return moves

    def candidates(self, hosts: Iterable[Host]) -> list[Candidate]:
        return [self._candidates.eligible[host.name] for host in hosts]

    def objection(self, move: Move) -> Reason | None:
        self.market.give_way()
        old, new = self.candidates(move.victims), [offer.name for offer in move.launches]
        templates = (self.market.sellers[key].candidate.template.node for key in new)
        return self.market.objection(old, new) or self.market.zones.blocker(
            (each.node for each in old), templates
        )

    def over_allowance(self, move: Move) -> Reason | None:
        return self.market.budgets.evictions_blocker(each.name for each in move.victims)

    def bill(self, move: Move) -> Bill:
        return Bill(
            old_nodes=len(move.victims),
            before=total(self.prices[each.name] for each in move.victims),
            new_nodes=len(move.launches),
            after=total(self.market.sellers[each.name].price for each in move.launches),
            evictions=sum(len(self._evicted(each.name)) for each in move.victims),
            assumed=self.market.costs.assumed,
        )

    def _evicted(self, name: str) -> list[Pod]:
        return evicted_from(self._snapshot.view, name)

    def _price(self, name: str) -> float | None:
        group, member = self._snapshot.membership.get(name, (None, None))
        if not (group and member and member.node) or group.spec.excluded:
            return None
        price = self.market.costs.of_node(group, member.node, current=member.current)
        return None if isinstance(price, Reason) else price

    def _turn(self, name: str) -> tuple[bool, int, float]:
        """Those that may go now come first, then those of fallback groups, then the wasteful."""
        if not (candidate := self._candidates.eligible.get(name)):
            return True, 0, 0
        is_held = bool(holds.node_blocker(self._snapshot, candidate))
        return is_held, self.market.priority(candidate.group.key), -self._waste_per_pod(name)

    def _waste_per_pod(self, name: str) -> float:
        """By how much its price exceeds that of the cheapest share of a new node for its load."""
        view, market = self._snapshot.view, self.market
        cpu, memory = (view.requested(name).get(each, 0) for each in ("cpu", "memory"))
        least = min((max(cpu * c, memory * m) for c, m in market.rates), default=0)
        waste = market.costs.in_units(self.prices.get(name, 0)) - least
        return waste / (len(view.pods_by_node[name]) + 3)
