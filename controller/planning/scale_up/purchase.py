"""Works out which nodes to add, across all groups, in one simulation.

Each round tries every group on the pods that are left, lets the expanders pick one, and adds its
nodes for good. A node is opened only for a pod that fits on it, so none stays empty.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from random import Random

from controller.model.facts.groups import Priorities
from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.model.reasons.groups import AtMaximum, ForGroup
from controller.model.reasons.templates import NewNodeDidNotHelp
from controller.planning.census import Census
from controller.planning.gates import growth_blocker
from controller.planning.roster import Roster
from controller.planning.scale_up import expanders
from controller.planning.scale_up.balance import are_similar
from controller.planning.scale_up.demand import Batch
from controller.planning.scale_up.limits import Allowance, bounds, totals
from controller.planning.scale_up.packing import Placements, pack
from controller.planning.supply import Supply
from controller.planning.templates import Template


@dataclass(frozen=True, slots=True)
class Seller:
    """A group that is free to grow."""

    roster: Roster
    template: Template
    overshoot: int
    """The replicas beyond the first node's that deleting Machines make necessary."""


@dataclass(slots=True)
class Basket:
    allowance: Allowance
    nodes: dict[str, str] = field(default_factory=dict)
    """The group of each new node."""
    counts: Counter[str] = field(default_factory=Counter)
    placed: Placements = field(default_factory=dict)

    def machines_for_next(self, seller: Seller) -> int:
        return 1 if self.counts[seller.roster.key] else 1 + seller.overshoot

    def refusal(self, seller: Seller) -> Reason | None:
        if self.counts[seller.roster.key] >= seller.roster.headroom:
            return seller.roster.slot_blocker or AtMaximum(seller.roster.group.maximum)
        return self.allowance.refusal(seller.template, self.machines_for_next(seller))

    def add(self, seller: Seller, name: str) -> None:
        self.allowance.take(seller.template, self.machines_for_next(seller))
        self.nodes[name] = seller.roster.key
        self.counts[seller.roster.key] += 1


class Purchase:
    def __init__(self, census: Census, supply: Supply) -> None:
        self._census = census
        self._supply = supply
        self._sandbox = supply.sandbox
        self._lots = Random(census.state.ledger.position)
        self._misfits: dict[tuple[str, Hashable], Reason | None] = {}
        self.basket = Basket(Allowance(bounds(census.settings), totals(census)))
        self.rejected: dict[str, list[ForGroup]] = {}
        """For each group that grows, why the others did not take its pods."""
        self.sellers: dict[str, Seller] = {}
        self._blockers: dict[str, Reason] = {}
        for key, group in sorted(census.view.groups.items()):
            if blocker := growth_blocker(census, group):
                # Other clusters' groups are worth a mention only when none is ours.
                if key in census.rosters or not census.rosters:
                    self._blockers[key] = blocker
            elif isinstance(template := census.templates.of(census.rosters[key]), Template):
                roster = census.rosters[key]
                overshoot = roster.replicas_for(1) - roster.size - 1
                self.sellers[key] = Seller(roster, template, overshoot)

    def buy(self, batches: list[Batch]) -> list[Batch]:
        """Returns the pods that no group can take."""
        while batches and (options := self._options(batches)):
            winner, losers = expanders.choose(
                options, self._census.settings.expander, self._priorities(), self._lots
            )
            seller = self.sellers[winner.group.key]
            wanted = [batch for batch in batches if not self._misfit(seller, batch[0])]
            others = self.obstacles(wanted[0][0], besides={item.group.key for item in options})
            known = len(self.basket.nodes)
            batches = self._fill(self._with_similar(seller), batches, self.basket)
            for group in list(self.basket.nodes.values())[known:]:
                self.rejected.setdefault(group, [*losers, *others])
            # New nodes are new spread domains and new neighbours, which old nodes can use too.
            everywhere = [*self._supply.free, *self._supply.promised, *self.basket.nodes]
            relational = [batch for batch in batches if self._sandbox.is_relational(batch[0])]
            batches = [batch for batch in batches if not self._sandbox.is_relational(batch[0])]
            batches += pack(self._sandbox, relational, everywhere, self.basket.placed)
        return batches

    def obstacles(self, pod: Pod, besides: set[str]) -> list[ForGroup]:
        """Why each group cannot take the pod. A misfit goes first: waiting will not clear it."""
        found = []
        for key, seller in self.sellers.items():
            if key not in besides:
                reason = self._misfit(seller, pod) or self.basket.refusal(seller)
                if reason := reason or self._try_new_node(seller, pod, alone=False):
                    found.append(ForGroup(key, reason))
        return found + [ForGroup(key, blocker) for key, blocker in self._blockers.items()]

    def _options(self, batches: list[Batch]) -> list[expanders.Option]:
        """Groups that must first outnumber their deleting Machines are the last resort."""
        for overshoots in (False, True):
            sellers = [item for item in self.sellers.values() if bool(item.overshoot) == overshoots]
            if options := [found for item in sellers if (found := self._option(item, batches))]:
                return options
        return []

    def _option(self, seller: Seller, batches: list[Batch]) -> expanders.Option | None:
        if self.basket.refusal(seller):
            return None
        trial = Basket(self.basket.allowance.copy(), counts=self.basket.counts.copy())
        start = self._sandbox.mark()
        self._fill([seller], batches, trial)
        self._sandbox.rollback(start)
        if not trial.nodes:
            return None
        shapes = Counter(pod.shape for pods in trial.placed.values() for pod in pods)
        requested: Counter[str] = Counter()
        for shape, count in shapes.items():
            for name, amount in self._census.view.shapes[shape].requests.items():
                requested[name] += amount * count
        group, capacity = seller.roster.group, seller.template.node.capacity
        return expanders.Option(group, capacity, len(trial.nodes), shapes.total(), requested)

    def _fill(self, sellers: Sequence[Seller], batches: list[Batch], basket: Basket) -> list[Batch]:
        """Adds nodes of these groups for the pods that the first of them can take."""
        opened: list[str] = []
        left = []
        for batch in batches:
            if self._misfit(sellers[0], batch[0]):
                left.append(batch)
                continue
            rest = pack(self._sandbox, [batch], opened, basket.placed)
            relational = self._sandbox.is_relational(batch[0])
            while rest and (name := self._open(sellers, rest[0][0], basket)):
                opened.append(name)
                nodes = opened[::-1] if relational else [name]
                rest = pack(self._sandbox, rest, nodes, basket.placed)
            left += rest
        return left

    def _open(self, sellers: Sequence[Seller], pod: Pod, basket: Basket) -> str | None:
        """Adds a node that the pod fits on, from the smallest group that has one."""

        def size(seller: Seller) -> int:
            return seller.roster.size + basket.counts[seller.roster.key]

        for seller in sorted(sellers, key=size):
            if basket.refusal(seller) or self._misfit(seller, pod):
                continue
            start = self._sandbox.mark()
            name = self._add_node(seller, f"new:{basket.counts.total()}")
            if self._sandbox.first_fit(pod, [name]):
                basket.add(seller, name)
                return name
            self._sandbox.rollback(start)
        return None

    def _with_similar(self, seller: Seller) -> list[Seller]:
        settings = self._census.settings
        return [seller] + [
            other
            for other in self.sellers.values()
            if settings.balance_similar_node_groups
            and other is not seller
            and not other.overshoot
            and are_similar(seller.template, other.template, settings)
        ]

    def _misfit(self, seller: Seller, pod: Pod) -> Reason | None:
        """Why the pod cannot run on an empty node of the group, wherever other pods go."""
        key = seller.roster.key, self._sandbox.likeness(pod)
        if key not in self._misfits:
            past = seller.roster.record.unhelpful.get(pod.shape)
            # With another template source, what was learned from that node says the same.
            if past and seller.roster.settings.template_source == "declared":
                self._misfits[key] = NewNodeDidNotHelp(past.node, past.cause)
            else:
                self._misfits[key] = self._try_new_node(seller, pod, alone=True)
        return self._misfits[key]

    def _try_new_node(self, seller: Seller, pod: Pod, *, alone: bool) -> Reason | None:
        start = self._sandbox.mark()
        name = self._add_node(seller, "new")
        reason = self._sandbox.own_misfit(pod, name) if alone else self._sandbox.misfit(pod, name)
        self._sandbox.rollback(start)
        return reason

    def _add_node(self, seller: Seller, name: str) -> str:
        template = seller.template
        self._sandbox.add_node(template.named(name), template.residents, template.volume_limits)
        return name

    def _priorities(self) -> Priorities | None:
        return next(iter(self._census.view.all(Priorities).values()), None)
