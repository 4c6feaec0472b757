"""Finds the unneeded nodes: those that a method wants drained, and that can all go together.

The nodes that are unneeded already are judged first and in every pass, so no removal rests on an
old finding. Their number is bounded, and the others are judged a slice at a time.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property

from controller.model.events.scale_down import NodeUnneeded, Relocation
from controller.model.reason import Reason
from controller.model.reasons.disruption import EnoughUnneeded, NoPlaceForPod, WellUsed
from controller.model.reasons.pod_blockers import BudgetExhausted, PodBlocks
from controller.planning.disruption.blockers.nodes import hosts_probed_pod, recently_spared
from controller.planning.disruption.blockers.pods import pod_blocker
from controller.planning.disruption.budgets import beyond_any_hour
from controller.planning.disruption.candidates import Candidate, Candidates, best_first, idle_since
from controller.planning.disruption.method import Drain, Method
from controller.planning.disruption.simulation import RemovalSimulation
from controller.planning.limits.totals import Minimums
from controller.planning.snapshot.cluster import ClusterSnapshot

MOST_UNNEEDED_NODES = 500
MOST_RELOCATIONS = 2000
"""Timers for more than these would only run out in the queue for removal."""
PODS_PER_SLICE = 54_000
NODES_PER_SLICE = 1800
"""Each slice looks at every node and judges the unneeded again, so small ones do not pay."""
SIMULATION_PER_SLICE = 100_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Scan:
    def __init__(
        self, snapshot: ClusterSnapshot, methods: Sequence[Method], scanned: datetime | None
    ) -> None:
        self._snapshot = snapshot
        self._scanned = scanned
        self._logged = snapshot.ledger.idleness
        nodes = snapshot.memo(Candidates)
        self.kept = dict(nodes.blocked)
        """The nodes that have been found to stay so far, with their reasons."""
        self.drains: dict[str, Drain] = {}
        """By node: what the first method that wants it gone has said."""
        self._ask(methods, nodes.eligible)
        wanted = best_first(nodes.eligible[name] for name in self.drains)
        self.candidates = {each.node.key: each for each in wanted}
        self.unneeded: dict[str, NodeUnneeded] = {}
        # Nodes beyond the minimums are never called unneeded, so they get no taint and take pods.
        self._minimums = Minimums(snapshot)
        self._relocations = 0
        timed = [self.candidates[name] for name in self._logged.timers if name in self.candidates]
        self._judge_all(timed, limit=None)

    def _ask(self, methods: Sequence[Method], eligible: dict[str, Candidate]) -> None:
        asked = [method for method in methods if type(method).drain is not Method.drain]
        for name, candidate in eligible.items():
            for method in asked:
                if drain := method.drain(self._snapshot, candidate):
                    self.drains[name] = drain
                    break
            else:
                self.kept[name] = WellUsed(
                    candidate.resource, candidate.utilization, candidate.threshold
                )

    @cached_property
    def simulation(self) -> RemovalSimulation:
        kept = self._logged.kept
        blocked = {name for name, each in kept.items() if type(each.reason) is PodBlocks}
        doubtful = [name for name in self.candidates if name not in blocked]
        return RemovalSimulation(self._snapshot, doubtful, self._logged.timers)

    def advance(self, cursor: int) -> int:
        """Judges one slice of the candidates. Returns where the next begins, or 0 at the end."""
        names = list(self.candidates)
        fresh = {name: index for index, name in self._slice(names, cursor)}
        judged = self._judge_all([self.candidates[name] for name in fresh], SIMULATION_PER_SLICE)
        last = fresh[judged[-1]] if judged else len(names)
        return last + 1 if any(map(self._is_unjudged, names[last + 1 :])) else 0

    def _slice(self, names: list[str], cursor: int) -> Iterator[tuple[int, str]]:
        pods = nodes = 0
        for index in range(cursor, len(names)):
            if pods >= PODS_PER_SLICE or nodes >= NODES_PER_SLICE:
                return
            if self._is_unjudged(names[index]):
                pods, nodes = pods + len(self._snapshot.view.pods_by_node[names[index]]), nodes + 1
                yield index, names[index]

    def _is_unjudged(self, name: str) -> bool:
        return name not in self.kept and name not in self.unneeded

    def _judge_all(self, candidates: list[Candidate], limit: int | None) -> list[str]:
        """Returns the nodes that were judged before the limit on work was reached."""
        if not candidates:
            return []
        # Nodes that are known to stay should take the pods, so they are found first.
        blockers = [self._blocker(candidate) for candidate in candidates]
        for candidate, blocker in zip(candidates, blockers, strict=True):
            if blocker:
                self.simulation.keep(candidate.node.key)
        judged, start = [], self.simulation.work
        for candidate, blocker in zip(candidates, blockers, strict=True):
            name = candidate.node.key
            spent = limit and self.simulation.work - start > limit
            if spent and not (blocker or self.simulation.known_failure(name)):
                break
            outcome = blocker or self._vacate(candidate)
            if isinstance(outcome, Reason):
                self.kept[name] = outcome
                self.simulation.keep(name)
            else:
                self.unneeded[name] = self._finding(candidate, outcome)
            judged.append(name)
        return judged

    def _blocker(self, candidate: Candidate) -> Reason | None:
        snapshot, machine, node = self._snapshot, candidate.machine, candidate.node
        if blocker := (
            recently_spared(snapshot, machine)
            or self._recently_without_room(node.key)
            or hosts_probed_pod(snapshot, node)
            or beyond_any_hour(snapshot, node.key)
        ):
            return blocker
        blocker = pod_blocker(snapshot, machine, node)
        # A budget that a drain of ours has spent comes back, so the node waits and keeps its timer.
        spent = blocker and isinstance(blocker.cause, BudgetExhausted)
        draining = snapshot.ledger.changes.removals
        return None if spent and draining and node.key in self._logged.timers else blocker

    def _recently_without_room(self, name: str) -> NoPlaceForPod | None:
        """The search is not repeated for a while, as long as the pod is there."""
        last = self._logged.kept.get(name)
        if last and isinstance(last.reason, NoPlaceForPod):
            still_there = last.reason.pod in self._snapshot.view.pods_by_node[name]
            if still_there and not self._is_recheck_due(last.since):
                return last.reason
        return None

    def _is_recheck_due(self, failed: datetime) -> bool:
        """A search that fails again logs nothing, so later ones go by the clock, all together."""
        clock = self._snapshot.clock
        pause = self._snapshot.settings.unremovable_node_recheck_timeout
        if not clock.has_passed(failed + pause):
            return False
        if not pause:
            return True
        # The scan that finds it due must also leave a deadline for the next.
        this_round = self._snapshot.now - (self._snapshot.now - _EPOCH) % pause
        clock.has_passed(this_round + pause)
        return self._scanned is None or self._scanned < max(failed + pause, this_round)

    def _vacate(self, candidate: Candidate) -> Reason | tuple[Relocation, ...]:
        name = candidate.node.key
        minimum = self._minimums.blocker(candidate.group, candidate.node)
        if blocker := minimum or self.simulation.needed.get(name):
            return blocker
        timer = self._logged.timers.get(name)
        enough_pods = self._relocations >= MOST_RELOCATIONS and not candidate.empty
        if not timer and (enough_pods or len(self.unneeded) >= MOST_UNNEEDED_NODES):
            return EnoughUnneeded(len(self.unneeded), self._relocations)
        outcome = self.simulation.vacate(name, timer.finding.relocations if timer else ())
        if not isinstance(outcome, Reason):
            self._minimums.take(candidate.group, candidate.node)
            self._relocations += len(outcome)
        return outcome

    def _finding(self, candidate: Candidate, relocations: tuple[Relocation, ...]) -> NodeUnneeded:
        name = candidate.node.key
        since = idle_since(self._snapshot, candidate)
        return NodeUnneeded(
            node=name,
            group=candidate.group.key,
            since=since,
            removable_at=since + self.drains[name].after,
            ready=candidate.ready,
            utilization=candidate.utilization,
            relocations=relocations,
        )
