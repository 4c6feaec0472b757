"""Works out which nodes to add, across all groups, in one simulation.

Each round tries every group on the pods that are left, lets the expanders pick one, and adds its
nodes for good. A node is opened only for a pod that fits on it, so none stays empty.

Trials cost groups times pods times rounds, so a pass can afford only so many. Beyond that the
groups are ranked by an estimate, and those that have won a round go on selling in later ones: a
spread over three zones then takes three rounds, and not one for every few pods.
"""

from collections import Counter
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from itertools import chain
from random import Random

from controller.model.facts.groups import Priorities
from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.model.reasons.limits import ForGroup
from controller.model.reasons.scale_up import NoGroupCanHelp, NoRoomForCompanion
from controller.model.reasons.templates import NewNodeDidNotHelp
from controller.planning.demand.pending_pods import Batch
from controller.planning.limits.group_blockers import growth_blocker
from controller.planning.limits.totals import Allowance, bounds, totals
from controller.planning.scale_up import expanders
from controller.planning.scale_up.balance import are_similar
from controller.planning.scale_up.basket import Basket, Seller
from controller.planning.scale_up.binpacking import pack, pack_batch
from controller.planning.scale_up.companions import LARGEST_TABLE, Party, Table, parties
from controller.planning.scale_up.estimate import Estimate, estimate
from controller.planning.scale_up.misfits import NEW_NODE, Misfits
from controller.planning.scale_up.supply import Supply
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.templates.template import Template, templates_of
from controller.scheduling.first_fit import FirstFit

MOST_PODS_TRIED = 3000
"""In one pass, with a pod counted once for each group and round."""
MOST_PAIRS_WEIGHED = 500_000
"""Of a group and a kind of pod. Then no further round begins, and the next pass goes on."""


Tiers = Sequence[Sequence[Seller]]
"""Sets of similar groups, the preferred set first."""


def _in_turn(tiers: Tiers, basket: Basket) -> Iterator[Seller]:
    """Among similar groups the smallest goes first."""
    for tier in tiers:
        yield from sorted(tier, key=lambda item: item.group.size + basket.counts[item.group.key])


class ScaleUpPlanner:
    def __init__(self, snapshot: ClusterSnapshot, supply: Supply) -> None:
        self._snapshot = snapshot
        self._supply = supply
        self._sandbox = supply.sandbox
        self._lots = Random(snapshot.state.ledger.position)
        self._pods_tried = 0
        self._estimates: dict[Hashable, Estimate] = {}
        self._pairs_weighed = 0
        self._known_takers: dict[Hashable, dict[str, Seller]] = {}
        self._refusals: dict[tuple[str, int], Reason | None] = {}
        self._stranding: dict[Hashable, Mapping[str, Reason]] = {}
        self.basket = Basket(Allowance(bounds(snapshot.settings), totals(snapshot)))
        self.rejected: dict[str, list[ForGroup]] = {}
        """For each group that grows, why the others did not take its pods."""
        self.sellers: dict[str, Seller] = {}
        self._blockers: dict[str, Reason] = {}
        for key, group in sorted(snapshot.view.groups.items()):
            if blocker := growth_blocker(snapshot, group):
                # Other clusters' groups are worth a mention only when none is ours.
                if group.cluster == snapshot.pairing.cluster or not snapshot.groups:
                    self._blockers[key] = blocker
            elif isinstance(template := templates_of(snapshot).of(snapshot.groups[key]), Template):
                node_group = snapshot.groups[key]
                overshoot = node_group.replicas_for(1) - node_group.size - 1
                self.sellers[key] = Seller(node_group, template, overshoot)

        templates = {key: seller.template for key, seller in self.sellers.items()}
        self._misfits = Misfits(snapshot, self._sandbox, templates)

    def buy(self, batches: list[Batch]) -> list[Batch]:
        """Returns the pods that are left. No group can take them, unless some node was bought."""
        winners: dict[str, list[Seller]] = {}
        while batches and self._pairs_weighed <= MOST_PAIRS_WEIGHED:
            waiting = parties(self._snapshot.view, self._sandbox, batches)
            options = self._options(wanted := self._by_taker(waiting))
            if not options and len(waiting) < len(batches):
                # A follower whose leader gets no node may have other peers, which run already.
                waiting = [Party(batch) for batch in batches]
                options = self._options(wanted := self._by_taker(waiting))
            if not options:
                break
            winner, losers = expanders.choose(
                options, self._snapshot.settings.expander, self._priorities(), self._lots
            )
            seller = self.sellers[winner.group.key]
            rivals = {item.group.key for item in options}
            others = self.obstacles(wanted[seller.group.key][0].leaders[0], besides=rivals)
            known = len(self.basket.nodes)
            similar = winners.setdefault(seller.group.key, self._with_similar(seller))
            tiers = [similar] if self._affords_trials else [*winners.values()]
            batches = self._fill(tiers, waiting, self.basket, self._everywhere())
            for group in list(self.basket.nodes.values())[known:]:
                self.rejected.setdefault(group, [*losers, *others])
            # New nodes are new spread domains and new neighbours, which old nodes can use too.
            relational = [batch for batch in batches if self._sandbox.is_relational(batch[0])]
            batches = [batch for batch in batches if not self._sandbox.is_relational(batch[0])]
            batches += pack(self._sandbox, relational, self._everywhere(), self.basket.placed)
        return batches

    def obstacles(self, pod: Pod, besides: Container[str] = ()) -> list[ForGroup]:
        """Why each group cannot take the pod. A misfit goes first: waiting will not clear it."""
        found, misfits = [], self._misfits.of(pod)
        for key, seller in self.sellers.items():
            if key not in besides:
                misfit = self._futility(seller, pod) or (
                    misfits[key] and self._misfits.exactly(pod, key)
                )
                if reason := misfit or self._hindrance(seller, pod):
                    found.append(ForGroup(key, reason))
        return found + [ForGroup(key, blocker) for key, blocker in self._blockers.items()]

    def gist_of_refusal(self, pod: Pod) -> tuple[str, ...]:
        """That of its `obstacles`, for far less work than finding those."""
        misfits = self._misfits.of(pod)
        reasons = [
            self._futility(seller, pod) or misfits[key] or self._hindrance(seller, pod)
            for key, seller in self.sellers.items()
        ]
        distinct = {id(each): each for each in (*reasons, *self._blockers.values()) if each}
        return NoGroupCanHelp(tuple(ForGroup("", each) for each in distinct.values())).gist()

    def _hindrance(self, seller: Seller, pod: Pod) -> Reason | None:
        """Why a group gives no node to a pod that an empty one could run."""
        key = seller.group.key
        if (key, len(self.basket.nodes)) not in self._refusals:
            refusal = self.basket.refusal(seller)
            self._refusals[key, len(self.basket.nodes)] = refusal
        reason = self._refusals[key, len(self.basket.nodes)]
        return reason or self._outdone(pod).get(key) or self._try_new_node(seller, pod)

    def _takers(self, pod: Pod) -> Mapping[str, Seller]:
        """The groups whose empty node can run the pod, wherever other pods go."""
        likeness = self._sandbox.equivalence_key(pod)
        if likeness not in self._known_takers:
            misfits = self._misfits.of(pod)
            self._known_takers[likeness] = {
                key: seller
                for key, seller in self.sellers.items()
                if not misfits[key] and not self._futility(seller, pod)
            }
        return self._known_takers[likeness]

    def _takes(self, seller: Seller, pod: Pod) -> bool:
        key = seller.group.key
        return key in self._takers(pod) and key not in self._outdone(pod)

    def _by_taker(self, waiting: list[Party]) -> dict[str, list[Party]]:
        """The parties that each group which can grow has a node for."""
        able = {key for key, seller in self.sellers.items() if not self.basket.refusal(seller)}
        wanted: dict[str, list[Party]] = {}
        self._stranding = {}
        for party in waiting:
            takers = [key for key in self._takers(party.leaders[0]) if key in able]
            party.plain = bool(takers) and not self._sandbox.prefilter(party.leaders[0]).relational
            if party.has_followers:
                takers = self._best_hosts(party, takers)
            for key in takers:
                wanted.setdefault(key, []).append(party)
        return wanted

    def _best_hosts(self, party: Party, takers: list[str]) -> list[str]:
        """Those that strand the fewest followers. No expander may prefer to leave pods pending."""
        leader, stranded = party.leaders[0], {}
        for key in takers:
            start = self._sandbox.mark()
            name = self.sellers[key].template.add_to(self._sandbox, f"{NEW_NODE}leader")
            if self._sandbox.first_fit(leader, (name,)):
                stranded[key] = party.stranded(self._sandbox, name, self._fits_somewhere)
            self._sandbox.rollback(start)
        fewest = min(map(len, stranded.values()), default=0)
        outdone = self._stranding[self._sandbox.equivalence_key(leader)] = {
            key: NoRoomForCompanion(leader.key, pods[-1].key)
            for key, pods in stranded.items()
            if len(pods) > fewest
        }
        return [key for key in takers if key not in outdone]

    def _fits_somewhere(self, pod: Pod) -> bool:
        sellers = (each for each in self._takers(pod).values() if not self.basket.refusal(each))
        on_new_node = any(not self._try_new_node(seller, pod) for seller in sellers)
        return on_new_node or bool(self._sandbox.first_fit(pod, self._everywhere()))

    def _outdone(self, pod: Pod) -> Mapping[str, Reason]:
        """By group, in this round."""
        return (
            self._stranding.get(self._sandbox.equivalence_key(pod), {}) if self._stranding else {}
        )

    def _everywhere(self) -> list[str]:
        return [*self._supply.free, *self._supply.promised, *self.basket.nodes]

    @property
    def _affords_trials(self) -> bool:
        return self._pods_tried <= MOST_PODS_TRIED

    def _options(self, wanted: Mapping[str, list[Party]]) -> list[expanders.Option]:
        """Groups that must first outnumber their deleting Machines are the last resort."""
        self._pairs_weighed += sum(map(len, wanted.values()))
        for party in chain.from_iterable(wanted.values()) if self._affords_trials else ():
            self._pods_tried += sum(map(len, party.batches))
        for overshoots in (False, True):
            found = (
                self._option(seller, wanted[key])
                for key, seller in self.sellers.items()
                if key in wanted and bool(seller.overshoot) == overshoots
            )
            if options := [*filter(None, found)]:
                return options
        return []

    def _option(self, seller: Seller, waiting: list[Party]) -> expanders.Option | None:
        start = self._sandbox.mark()
        outcome = (self._try if self._affords_trials else self._estimate)(seller, waiting)
        self._sandbox.rollback(start)
        if not outcome.nodes:
            return None
        requested: Counter[str] = Counter()
        for shape, count in outcome.pods.items():
            for name, amount in self._snapshot.view.shapes[shape].requests.items():
                requested[name] += amount * count
        group, capacity = seller.group.spec, seller.template.node.capacity
        return expanders.Option(group, capacity, outcome.nodes, outcome.pods.total(), requested)

    def _try(self, seller: Seller, waiting: list[Party]) -> Estimate:
        trial = Basket(self.basket.allowance.copy(), counts=self.basket.counts.copy())
        self._fill([[seller]], waiting, trial, ())
        shapes = Counter(pod.shape for pods in trial.placed.values() for pod in pods)
        return Estimate(len(trial.nodes), shapes)

    def _estimate(self, seller: Seller, waiting: list[Party]) -> Estimate:
        """Counts only pods that fit on the group's next node, so a winner always gets one."""
        name = seller.template.add_to(self._sandbox, NEW_NODE)
        repels = any(resident.anti_affinity for resident in seller.template.daemon_pods)
        wanted = tuple(
            (batch[0].shape, len(batch))
            for party in waiting
            if (party.plain and not repels) or self._sandbox.first_fit(party.leaders[0], (name,))
            for batch in party.batches
            if batch is party.leaders or self._takes(seller, batch[0])
        )
        free, room = self._sandbox.free(name), self.basket.room(seller)
        # Most clusters have each type of machine in several groups.
        key = tuple(free.items()), room, wanted
        if key not in self._estimates:
            shapes = self._snapshot.view.shapes
            self._estimates[key] = estimate(free, room, [(shapes[s], n) for s, n in wanted])
        return self._estimates[key]

    def _fill(
        self, tiers: Tiers, waiting: list[Party], basket: Basket, older: Sequence[str]
    ) -> list[Batch]:
        """Adds nodes of these groups for the pods that the first group of a tier can take."""
        sandbox, left = self._sandbox, []
        opened, others = FirstFit(sandbox), FirstFit(sandbox, older)
        for party in waiting:
            if party.close or party.cohesive:
                self._seat_together(self._able(tiers, party.leaders[0]), party, basket, opened)
            for batch in party.batches:
                able = self._able(tiers, batch[0])
                rest = [pod for pod in batch if not sandbox.is_placed(pod)]
                rest = pack_batch(opened, rest, basket.placed) if able else rest
                while rest and (name := self._open(able, rest[0], basket)):
                    opened.names.append(name)
                    count = sandbox.fill(rest, name)
                    basket.placed[name], rest = rest[:count], rest[count:]
                    # Only for a relational pod can a new node make room on another.
                    while rest and sandbox.is_relational(batch[0]):
                        before, rest = rest, pack_batch(opened, rest, basket.placed)
                        if len(rest := pack_batch(others, rest, basket.placed)) == len(before):
                            break
                left += [rest] if rest else []
        return left

    def _able(self, tiers: Tiers, pod: Pod) -> Tiers:
        return [tier for tier in tiers if self._takes(tier[0], pod)]

    def _seat_together(self, tiers: Tiers, party: Party, basket: Basket, opened: FirstFit) -> None:
        """Packed one batch after the other, the leaders would take their followers' room."""
        sandbox, on_new_node = self._sandbox, LARGEST_TABLE + 1

        def seat(table: Table, name: str) -> list[Pod]:
            if not sandbox.fill([table.leader], name):
                return []
            return [table.leader, *(pod for pod in table.guests if sandbox.fill([pod], name))]

        for table in party.tables() if tiers else ():
            start = sandbox.mark()
            seated = seat(table, opened.names[-1]) if opened.names else []
            if len(seated) < min(1 + len(table.guests), on_new_node):
                sandbox.rollback(start)
                if not (name := self._open(tiers, table.leader, basket)):
                    return
                opened.names.append(name)
                on_new_node = len(seated := seat(table, name))
            basket.placed.setdefault(opened.names[-1], []).extend(seated)

    def _open(self, tiers: Tiers, pod: Pod, basket: Basket) -> str | None:
        """Adds a node that the pod fits on."""
        for seller in _in_turn(tiers, basket):
            if basket.refusal(seller) or not self._takes(seller, pod):
                continue
            start = self._sandbox.mark()
            name = seller.template.add_to(self._sandbox, f"{NEW_NODE}{basket.counts.total()}")
            if self._sandbox.first_fit(pod, [name]):
                basket.add(seller, name)
                return name
            self._sandbox.rollback(start)
        return None

    def _with_similar(self, seller: Seller) -> list[Seller]:
        settings = self._snapshot.settings
        return [seller] + [
            other
            for other in self.sellers.values()
            if settings.balance_similar_node_groups
            and other is not seller
            and not other.overshoot
            and are_similar(seller.template, other.template, settings)
        ]

    @staticmethod
    def _futility(seller: Seller, pod: Pod) -> Reason | None:
        past = seller.group.record.unhelpful.get(pod.shape)
        # With another template source, what was learned from that node says the same.
        if past and seller.group.settings.template_source == "declared":
            return NewNodeDidNotHelp(past.node, past.cause)
        return None

    def _try_new_node(self, seller: Seller, pod: Pod) -> Reason | None:
        start = self._sandbox.mark()
        reason = self._sandbox.blocker(pod, seller.template.add_to(self._sandbox, NEW_NODE))
        self._sandbox.rollback(start)
        return reason

    def _priorities(self) -> Priorities | None:
        return next(iter(self._snapshot.view.all(Priorities).values()), None)
