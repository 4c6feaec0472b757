"""Works out which nodes to add, across all groups, in one simulation.

Each round tries every group on the pods that are left, lets the expanders pick one, and adds its
nodes for good. A node is opened only for a pod that fits on it, so none stays empty.

Trials cost groups times pods times rounds, so a pass can afford only so many. Beyond that the
groups are ranked by an estimate, and those that have won a round go on selling in later ones: a
spread over three zones then takes three rounds, and not one for every few pods.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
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
from controller.planning.scale_up.estimate import Estimate, estimate
from controller.planning.scale_up.limits import Allowance, bounds, totals
from controller.planning.scale_up.packing import Placements, pack
from controller.planning.supply import Supply
from controller.planning.templates import Template

MOST_PODS_TRIED = 3000
"""In one pass, with a pod counted once for each group and round."""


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

    def room(self, seller: Seller) -> int:
        """For how many more nodes of a group that has no refusal."""
        headroom = seller.roster.headroom - self.counts[seller.roster.key]
        return self.allowance.room(seller.template, at_most=headroom)

    def add(self, seller: Seller, name: str) -> None:
        self.allowance.take(seller.template, self.machines_for_next(seller))
        self.nodes[name] = seller.roster.key
        self.counts[seller.roster.key] += 1


Tiers = Sequence[Sequence[Seller]]
"""Sets of similar groups, the preferred set first."""


def _in_turn(tiers: Tiers, basket: Basket) -> Iterator[Seller]:
    """Among similar groups the smallest goes first."""
    for tier in tiers:
        yield from sorted(tier, key=lambda item: item.roster.size + basket.counts[item.roster.key])


class Purchase:
    def __init__(self, census: Census, supply: Supply) -> None:
        self._census = census
        self._supply = supply
        self._sandbox = supply.sandbox
        self._lots = Random(census.state.ledger.position)
        self._pods_tried = 0
        self._estimates: dict[Hashable, Estimate] = {}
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
        winners: dict[str, list[Seller]] = {}
        while batches and (options := self._options(batches)):
            winner, losers = expanders.choose(
                options, self._census.settings.expander, self._priorities(), self._lots
            )
            seller = self.sellers[winner.group.key]
            wanted = [batch for batch in batches if not self._misfit(seller, batch[0])]
            others = self.obstacles(wanted[0][0], besides={item.group.key for item in options})
            known = len(self.basket.nodes)
            similar = winners.setdefault(seller.roster.key, self._with_similar(seller))
            tiers = [similar] if self._affords_trials else [*winners.values()]
            batches = self._fill(tiers, batches, self.basket, self._everywhere())
            for group in list(self.basket.nodes.values())[known:]:
                self.rejected.setdefault(group, [*losers, *others])
            # New nodes are new spread domains and new neighbours, which old nodes can use too.
            relational = [batch for batch in batches if self._sandbox.is_relational(batch[0])]
            batches = [batch for batch in batches if not self._sandbox.is_relational(batch[0])]
            batches += pack(self._sandbox, relational, self._everywhere(), self.basket.placed)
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

    def _everywhere(self) -> list[str]:
        return [*self._supply.free, *self._supply.promised, *self.basket.nodes]

    @property
    def _affords_trials(self) -> bool:
        return self._pods_tried <= MOST_PODS_TRIED

    def _options(self, batches: list[Batch]) -> list[expanders.Option]:
        """Groups that must first outnumber their deleting Machines are the last resort."""
        self._pods_tried += len(self.sellers) * sum(map(len, batches))
        for overshoots in (False, True):
            sellers = [item for item in self.sellers.values() if bool(item.overshoot) == overshoots]
            if options := [found for item in sellers if (found := self._option(item, batches))]:
                return options
        return []

    def _option(self, seller: Seller, batches: list[Batch]) -> expanders.Option | None:
        if self.basket.refusal(seller):
            return None
        start = self._sandbox.mark()
        outcome = (self._try if self._affords_trials else self._estimate)(seller, batches)
        self._sandbox.rollback(start)
        if not outcome.nodes:
            return None
        requested: Counter[str] = Counter()
        for shape, count in outcome.pods.items():
            for name, amount in self._census.view.shapes[shape].requests.items():
                requested[name] += amount * count
        group, capacity = seller.roster.group, seller.template.node.capacity
        return expanders.Option(group, capacity, outcome.nodes, outcome.pods.total(), requested)

    def _try(self, seller: Seller, batches: list[Batch]) -> Estimate:
        trial = Basket(self.basket.allowance.copy(), counts=self.basket.counts.copy())
        self._fill([[seller]], batches, trial, ())
        shapes = Counter(pod.shape for pods in trial.placed.values() for pod in pods)
        return Estimate(len(trial.nodes), shapes)

    def _estimate(self, seller: Seller, batches: list[Batch]) -> Estimate:
        """Counts only pods that fit on the group's next node, so a winner always gets one."""
        name = self._add_node(seller, "new")
        wanted = tuple(
            (batch[0].shape, len(batch))
            for batch in batches
            if self._sandbox.first_fit(batch[0], (name,)) and not self._futility(seller, batch[0])
        )
        free, room = self._sandbox.free(name), self.basket.room(seller)
        # Most clusters have each type of machine in several groups.
        key = tuple(free.items()), room, wanted
        if key not in self._estimates:
            shapes = self._census.view.shapes
            self._estimates[key] = estimate(free, room, [(shapes[s], n) for s, n in wanted])
        return self._estimates[key]

    def _fill(
        self, tiers: Tiers, batches: list[Batch], basket: Basket, older: Sequence[str]
    ) -> list[Batch]:
        """Adds nodes of these groups for the pods that the first group of a tier can take."""
        opened: list[str] = []
        left = []
        for batch in batches:
            able = [tier for tier in tiers if not self._misfit(tier[0], batch[0])]
            rest = pack(self._sandbox, [batch], opened, basket.placed) if able else [batch]
            # Only for a relational pod can a new node make room on another.
            others = [*reversed(opened), *older] if self._sandbox.is_relational(batch[0]) else None
            while rest and (name := self._open(able, rest[0][0], basket)):
                opened.append(name)
                if others is not None:
                    others = self._sandbox.with_room(batch[0], [name, *others])
                rest = pack(self._sandbox, rest, others or [name], basket.placed)
            left += rest
        return left

    def _open(self, tiers: Tiers, pod: Pod, basket: Basket) -> str | None:
        """Adds a node that the pod fits on."""
        for seller in _in_turn(tiers, basket):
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
            past = self._futility(seller, pod)
            self._misfits[key] = past or self._try_new_node(seller, pod, alone=True)
        return self._misfits[key]

    @staticmethod
    def _futility(seller: Seller, pod: Pod) -> Reason | None:
        past = seller.roster.record.unhelpful.get(pod.shape)
        # With another template source, what was learned from that node says the same.
        if past and seller.roster.settings.template_source == "declared":
            return NewNodeDidNotHelp(past.node, past.cause)
        return None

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
