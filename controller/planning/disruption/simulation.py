"""Finds room for the pods of nodes that might go, on nodes that stay."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import chain, islice

from controller.model.events.removal import Victim
from controller.model.events.scale_down import Relocation
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod
from controller.model.names import HOSTNAME_LABEL
from controller.model.reason import Reason
from controller.model.reasons.capacity import RoomHeld
from controller.model.reasons.disruption import (
    MayBeCrowdedOut,
    MayBeStranded,
    NoPlaceForPod,
    RoomNeeded,
)
from controller.planning.disruption.drain_simulation import DrainSimulation
from controller.planning.disruption.held_room import HeldRoom
from controller.planning.disruption.likely_case import likely_moves
from controller.planning.disruption.pod_kinds import PodKinds
from controller.planning.disruption.worst_case import WorstCaseScheduler, has_complex_rules
from controller.planning.scale_up.binpacking import Placements, interchangeable, pack
from controller.planning.scale_up.supply import Supply
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.pods import (
    expendable_shapes,
    is_expendable,
    is_recreated,
    needs_room,
)
from controller.planning.templates.template import Template
from controller.scheduling.node_rules import admits
from controller.state.changes import Change

WORK_PER_MOVE = 30
WORK_PER_FULL_CHECK = 10
"""Work is counted in nodes whose free resources are looked at."""
SAMPLED_NODES = 8
MOST_RIVALS = 50
WARY_AFTER_STRANDING = timedelta(hours=3)


@dataclass(frozen=True, slots=True)
class _FailedSearch:
    untried: str
    """The one node that it left out: the pod's own."""
    failure: NoPlaceForPod


class RemovalSimulation:
    """One simulation, in which each node that is vacated stays so for all that follow.

    `doubtful` are the nodes that might go, those that had best go first. They are filled last.
    `unneeded` are those among them that are filled only once they are known to stay.
    `replacement` is the open one whose nodes are to be vacated, if any.
    """

    def __init__(
        self,
        snapshot: ClusterSnapshot,
        doubtful: Sequence[str],
        unneeded: Collection[str],
        replacement: Change | None = None,
    ) -> None:
        self._snapshot = snapshot
        self._supply = Supply(snapshot)
        self.sandbox = self._supply.sandbox
        changes = snapshot.ledger.changes
        others = [each for each in changes.replacements if each is not replacement]
        reserved = {name for each in others for name in each.reserved_nodes}
        self._free = free = dict.fromkeys(n for n in self._supply.free if n not in reserved)
        in_doubt = set(doubtful)
        self._staying = sorted(name for name in free if name not in in_doubt)
        self._known_to_stay = set(self._staying)
        last_first = [name for name in reversed(doubtful) if name in free]
        self._undecided = dict.fromkeys(name for name in last_first if name not in unneeded)
        self._turn = 0
        """Where in `_staying` the last pod found room."""
        self._failed: dict[Hashable, _FailedSearch] = {}
        """By kind of pod."""
        self._kinds = PodKinds(snapshot.view, self.sandbox)
        self.work = 0
        self.needed: dict[str, Reason] = {}
        """The nodes that have been given a pod."""
        self._drains = DrainSimulation(snapshot, self.sandbox)
        self._moving: list[tuple[Pod, str]] = []
        """The pods that the scheduler will be placing meanwhile, each with the node it has here."""
        self._launched: dict[str, Node] = {}
        self._is_final = False
        self._trusts_scoring = False
        self._discount_expendable_pods()
        self._hold_room_for(victim for each in others for victim in each.waiting)
        self._place_waiting_pods([name for name in last_first if name in unneeded])
        self._held = HeldRoom(snapshot, self._supply)
        for name, ((demand, _), *_) in self._held.by_node.items():
            self.needed[name] = RoomHeld(demand.motive)
            self.keep(name)
        self._start = self.sandbox.mark()

    def keep(self, name: str) -> None:
        """The node stays, so it is among the first to be filled."""
        if name in self._free and name not in self._known_to_stay:
            self._undecided.pop(name, None)
            self._known_to_stay.add(name)
            self._staying.append(name)

    def vacate(self, name: str, hints: Iterable[Relocation]) -> tuple[Relocation, ...] | Reason:
        """`hints` name a node to try first for each pod, so that a packing once found is kept."""
        if failure := self.known_failure(name):
            return failure
        sandbox, mark = self.sandbox, self.sandbox.mark()
        pods = self.pods_to_move(name)
        sandbox.remove_node(name)
        self.work += WORK_PER_MOVE
        preferred = {hint.pod: hint.node for hint in hints}
        if doubt := self._stranded_before(pods):
            if not (home := self._node_for_all(pods)):
                sandbox.rollback(mark)
                return doubt
            preferred = {pod.key: home for pod in pods}
        moves: list[Relocation] = []
        for pod in pods:
            target = self._find(pod, preferred.get(pod.key, ""))
            if target is None:
                failure = self._no_place(pod, name)
                sandbox.rollback(mark)
                self._remember_failure(pod, name, failure, alone=not moves)
                return failure
            sandbox.place(pod, target)
            moves.append(Relocation(pod.key, target))
        sandbox.rollback(mark)
        if blocker := self._drain_blocker(name, pods, moves):
            return blocker
        sandbox.remove_node(name)
        self._exclude(name)
        for pod, move in zip(pods, moves, strict=True):
            sandbox.place(pod, move.node)
            if self._is_final:
                self._moving.append((pod, move.node))
            if move.node not in self.needed:
                self._need(move.node, move.pod, name)
        return tuple(moves)

    def known_failure(self, name: str) -> NoPlaceForPod | None:
        """Set if the node has a kind of pod for which the search has failed before."""
        view, sandbox = self._snapshot.view, self.sandbox
        for pod in view.pods_by_node[name].values() if self._failed else ():
            failed = self._failed.get(self._kinds.of(pod))
            if failed and needs_room(pod, view.shapes[pod.shape], self._snapshot.settings):
                mark = sandbox.mark()
                sandbox.unplace(pod)
                left = [failed.untried] if self.is_target(failed.untried) else []
                found = sandbox.first_fit(pod, left)
                sandbox.rollback(mark)
                if not found:
                    example = "" if failed.failure.example == name else failed.failure.example
                    return replace(failed.failure, pod=pod.key, example=example)
        return None

    def rewind(self) -> None:
        """Brings back every vacated node, to try those that go now without those that go later."""
        self.sandbox.rollback(self._start)
        self._failed.clear()
        self._is_final = True

    def launch(self, template: Template, name: str) -> None:
        """Adds a node that will be there before any is drained. A rewind must come first."""
        self._launched[name] = template.named(name)
        template.add_to(self.sandbox, name)
        self._known_to_stay.add(name)
        self._staying.append(name)

    def likely_moves(self, names: Sequence[str], tries: int) -> list[Relocation] | Reason:
        """For nodes that go one after another. With these hints, `vacate` skips the worst case."""
        self._trusts_scoring = True
        waves = [*map(self.pods_to_move, names)]
        return likely_moves(self.sandbox, waves, [*self._staying, *self._undecided], tries)

    def _drain_blocker(self, name: str, pods: list[Pod], moves: list[Relocation]) -> Reason | None:
        """What can go wrong between now and the packing that was found."""
        homes = {move.pod: move.node for move in moves}

        def find_node(pod: Pod) -> str | None:
            # No room is kept for an expendable pod, so its replacement is not counted on.
            is_replaced = pod.key in homes and is_recreated(self._snapshot.view.shapes[pod.shape])
            return self._find(pod, homes[pod.key]) if is_replaced else None

        return (
            self._drains.blocker(name, find_node)
            or self._stranding(name, pods, moves)
            or self._failing_selector(pods)
            or self._takes_held_room(name, pods)
        )

    def _failing_selector(self, pods: list[Pod]) -> NoPlaceForPod | None:
        """If a selector fails on any one node, the scheduler places the pod on none."""
        for pod in pods:
            if error := self._kinds.selector_error(pod):
                return NoPlaceForPod(pod.key, len(self._staying), cause=error)
        return None

    def _takes_held_room(self, name: str, pods: list[Pod]) -> Reason | None:
        if not (pods and self._held.by_node):
            return None
        targets = [each for each in chain(self._staying, self._undecided) if each != name]
        blocker, work = self._held.blocker(name, pods, targets)
        self.work += work
        return blocker

    def _stranding(
        self, name: str, pods: list[Pod], moves: list[Relocation]
    ) -> MayBeStranded | None:
        view, sandbox = self._snapshot.view, self.sandbox
        shapes = [view.shapes[pod.shape] for pod in pods]
        if self._trusts_scoring and not any(each.affinity or each.uses_dra for each in shapes):
            return None
        rivals = self._rivals(pods)
        is_relational = any(map(sandbox.is_relational, pods))
        if len({move.node for move in moves}) < 2 and not (rivals or is_relational):
            return None
        mark = sandbox.mark()
        sandbox.remove_node(name)
        for pod in rivals:
            sandbox.unplace(pod)
        scheduler = WorstCaseScheduler(
            view, sandbox, lambda: self._counted(chain(self._staying, self._undecided), cost=1)
        )
        stranded = scheduler.stranded_pod([*pods, *rivals])
        sandbox.rollback(mark)
        self.work += scheduler.work
        return MayBeStranded(stranded.key) if stranded else None

    def _rivals(self, pods: list[Pod]) -> list[Pod]:
        """Other pods on the move that count on a node which one of these could take."""
        view = self._snapshot.view
        shapes = [view.shapes[key] for key in {pod.shape for pod in pods}]
        rivals = (
            pod
            for pod, home in (self._moving if self._is_final and pods else ())
            if any(admits(shape, self._launched.get(home) or view.nodes[home]) for shape in shapes)
        )
        return [*islice(rivals, MOST_RIVALS)]

    def _stranded_before(self, pods: list[Pod]) -> MayBeCrowdedOut | None:
        """The scheduler takes pods as they come, and small ones can use up a large one's room."""
        stranded = self._snapshot.ledger.shrinkage.stranded
        for pod in pods if stranded and len({pod.shape for pod in pods}) > 1 else ():
            if pod.shape in stranded:
                until = stranded[pod.shape] + WARY_AFTER_STRANDING
                if not self._snapshot.clock.has_passed(until):
                    return MayBeCrowdedOut(pod.key, until)
        return None

    def _node_for_all(self, pods: list[Pod]) -> str | None:
        """With such a node, each pod has room in whatever order they come."""
        sandbox, mark = self.sandbox, self.sandbox.mark()
        targets = self._counted(chain(self._staying, self._undecided), cost=1)
        for name in sandbox.with_room(pods[0], targets):
            takes_all = all(sandbox.fill([pod], name) for pod in pods)
            self.work += WORK_PER_MOVE * (sandbox.mark() - mark)
            sandbox.rollback(mark)
            if takes_all:
                return name
        return None

    def _exclude(self, name: str) -> None:
        """It takes no pod from now on, even after a rewind."""
        self._undecided.pop(name, None)
        if name in self._known_to_stay:
            self._known_to_stay.remove(name)
            self._staying.remove(name)
            self._turn = 0

    def _need(self, name: str, pod: str, source: str) -> None:
        self.needed[name] = RoomNeeded(pod, source)
        self.keep(name)

    def pods_to_move(self, name: str) -> list[Pod]:
        """Hardest first, which packs tightest and fails soonest."""
        shapes, settings = self._snapshot.view.shapes, self._snapshot.settings

        def ease(pod: Pod) -> tuple[bool, bool, int, int]:
            shape = shapes[pod.shape]
            cpu, memory = shape.requests.get("cpu", 0), shape.requests.get("memory", 0)
            # A pod that seeks neighbours must not come before them.
            return bool(shape.affinity), not has_complex_rules(pod, shape), -cpu, -memory

        pods = self.sandbox.pods_on(name)
        return sorted(
            (pod for pod in pods if needs_room(pod, shapes[pod.shape], settings)), key=ease
        )

    def _find(self, pod: Pod, hint: str) -> str | None:
        self.work += WORK_PER_MOVE
        sandbox = self.sandbox
        if self.is_target(hint) and sandbox.first_fit(pod, (hint,)):
            return hint
        is_complex = has_complex_rules(pod, self._snapshot.view.shapes[pod.shape])
        turn, cost = self._turn, WORK_PER_FULL_CHECK if is_complex else 1
        if found := sandbox.first_fit(pod, self._counted(self._next_fit_order(), cost)):
            return found
        self._turn = turn
        return sandbox.first_fit(pod, self._counted(self._undecided, cost))

    def is_target(self, name: str) -> bool:
        return name in self._known_to_stay or name in self._undecided

    def _next_fit_order(self) -> Iterator[str]:
        """Goes on where the last pod found room, so that full nodes are not passed every time."""
        start = self._turn
        for index in chain(range(start, len(self._staying)), range(start)):
            self._turn = index
            yield self._staying[index]

    def _counted(self, names: Iterable[str], cost: int) -> Iterator[str]:
        for name in names:
            self.work += cost
            yield name

    def _remember_failure(self, pod: Pod, name: str, failure: NoPlaceForPod, alone: bool) -> None:
        """Room only shrinks, so a pod that fits nowhere even alone spares its kind the search."""
        sandbox, shape = self.sandbox, self._snapshot.view.shapes[pod.shape]
        kind = self._kinds.of(pod)
        reaches_out = any(term.topology_key != HOSTNAME_LABEL for term in shape.anti_affinity)
        if kind in self._failed or sandbox.is_relational(pod) or reaches_out:
            return
        mark = sandbox.mark()
        sandbox.remove_node(name)
        if alone or self._find(pod, "") is None:
            self._failed[kind] = _FailedSearch(name, failure)
        sandbox.rollback(mark)

    def _no_place(self, pod: Pod, source: str) -> NoPlaceForPod:
        others = (name for name in chain(self._staying, self._undecided) if name != source)
        count = len(self._staying) + len(self._undecided) - self.is_target(source)
        if cause := self.sandbox.pod_blocker(pod):
            return NoPlaceForPod(pod.key, count, cause=cause)
        sample = ((name, self.sandbox.blocker(pod, name)) for name in islice(others, SAMPLED_NODES))
        causes = [(name, cause) for name, cause in sample if cause]
        self.work += WORK_PER_MOVE * len(causes)
        codes = Counter(cause.code for _, cause in causes)
        example, cause = max(causes, key=lambda found: codes[found[1].code], default=("", None))
        return NoPlaceForPod(pod.key, count, example, cause)

    def _discount_expendable_pods(self) -> None:
        """Any other pod takes their room by preemption, unless it has renounced that."""
        view, settings = self._snapshot.view, self._snapshot.settings
        expendable = expendable_shapes(view, settings)
        others = (shape for shape in view.shapes.values() if not is_expendable(shape, settings))
        if expendable and all(shape.preempts for shape in others):
            self._supply.unplace_expendable_pods()

    def _hold_room_for(self, victims: Iterable[Victim]) -> None:
        """Keeps the room that other replacements count on, on nodes that they did not launch."""
        for victim in victims:
            pods = self._snapshot.view.pods_by_node[victim.node]
            for move in victim.moves:
                if move.pod in pods and move.destination in self._free:
                    self.sandbox.place(pods[move.pod], move.destination)
                    self._need(move.destination, move.pod, victim.node)

    def _place_waiting_pods(self, unneeded: list[str]) -> None:
        """Pending pods and those of leaving nodes have the first claim."""
        placed: Placements = {}
        unplaced = []
        for pod in self._waiting_pods():
            if held := self._supply.reserved.get(pod.key):
                placed.setdefault(held.node, []).append(pod)
            else:
                unplaced.append(pod)
        # A promised node comes last: the scheduler does not wait for it, and it may never come.
        reserved = (name for name in self._supply.free if name not in self._free)
        nodes = [*self._staying, *self._undecided, *unneeded, *reserved, *self._supply.promised]
        pack(self.sandbox, interchangeable(self.sandbox, unplaced), nodes, placed)
        for name, pods in placed.items():
            self._need(name, pods[0].key, pods[0].node)
            self._moving += [(pod, name) for pod in pods if name in self._free]

    def _waiting_pods(self) -> list[Pod]:
        """Largest first."""
        view, settings = self._snapshot.view, self._snapshot.settings
        displaced = (
            pod for name in self._supply.leaving for pod in view.pods_by_node[name].values()
        )
        pods = [
            pod
            for pod in chain(view.unbound_pods.values(), displaced)
            if needs_room(pod, view.shapes[pod.shape], settings) and not pod.gated
            if pod.node or not self._snapshot.error_on_pod(pod)
        ]
        return sorted(pods, key=lambda pod: -view.shapes[pod.shape].requests.get("cpu", 0))
