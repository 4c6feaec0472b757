"""Judges candidates: which are unneeded, all together.

The nodes that are unneeded already are judged first and in every pass, so no removal rests on an
old finding. Their number is bounded, and the others are judged a slice at a time.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property

from controller.model.events.scale_down import NodeUnneeded, Relocation
from controller.model.reason import Reason
from controller.model.reasons.disruption import EnoughUnneeded, NoPlaceForPod, RecentlyFailed
from controller.model.reasons.pod_blockers import BudgetExhausted, PodBlocks, RefusedElsewhere
from controller.planning.disruption.blockers.pods import PodBlockers
from controller.planning.disruption.candidates import Candidate, Screening
from controller.planning.disruption.margin import Margin
from controller.planning.disruption.simulation import RemovalSimulation
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.pods import pods_on

MOST_UNNEEDED_NODES = 500
MOST_RELOCATIONS = 2000
"""Timers for more than these would only run out in the queue for removal."""
PODS_PER_SLICE = 54_000
NODES_PER_SLICE = 1800
"""Each slice first screens every node and judges the unneeded again, so small ones do not pay."""
SIMULATION_PER_SLICE = 100_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Survey:
    def __init__(self, snapshot: ClusterSnapshot, scanned: datetime | None) -> None:
        self._snapshot = snapshot
        self._scanned = scanned
        self._memory = snapshot.state.ledger.idleness
        screening = Screening(snapshot)
        self.kept = screening.kept
        """The nodes that have been found to stay so far, with their reasons."""
        self.candidates = {each.node.key: each for each in screening.candidates}
        self.unneeded: dict[str, NodeUnneeded] = {}
        self.blockers = PodBlockers(snapshot.view, snapshot.settings, snapshot.clock)
        self._margin = Margin(snapshot)
        self._relocations = 0
        timed = [self.candidates[name] for name in self._memory.timers if name in self.candidates]
        self._judge_all(timed, limit=None)

    @cached_property
    def simulation(self) -> RemovalSimulation:
        timers, kept = self._memory.timers, self._memory.kept
        blocked = {name for name, verdict in kept.items() if type(verdict.reason) is PodBlocks}
        doubtful = [name for name in self.candidates if name not in blocked]
        return RemovalSimulation(self._snapshot, self.blockers, doubtful, timers)

    def advance(self, cursor: int) -> int:
        """Judges one slice of the candidates. Returns where the next begins, or 0 at the end."""
        names = list(self.candidates)
        fresh = {name: index for index, name in self._slice(names, cursor)}
        judged = self._judge_all([self.candidates[name] for name in fresh], SIMULATION_PER_SLICE)
        last = fresh[judged[-1]] if judged else len(names)
        return last + 1 if any(map(self.is_open, names[last + 1 :])) else 0

    def _slice(self, names: list[str], cursor: int) -> Iterator[tuple[int, str]]:
        pods = nodes = 0
        for index in range(cursor, len(names)):
            if pods >= PODS_PER_SLICE or nodes >= NODES_PER_SLICE:
                return
            if self.is_open(names[index]):
                pods, nodes = pods + len(self._snapshot.view.pods_by_node[names[index]]), nodes + 1
                yield index, names[index]

    def is_open(self, name: str) -> bool:
        return name not in self.kept and name not in self.unneeded

    def _judge_all(self, candidates: list[Candidate], limit: int | None) -> list[str]:
        """Returns those that it came to."""
        if not candidates:
            return []
        # Nodes that are known to stay should take the pods, so they are found first.
        objections = [self._objection(candidate) for candidate in candidates]
        for candidate, objection in zip(candidates, objections, strict=True):
            if objection:
                self.simulation.spare(candidate.node.key)
        judged, start = [], self.simulation.work
        for candidate, objection in zip(candidates, objections, strict=True):
            name = candidate.node.key
            spent = limit and self.simulation.work - start > limit
            if spent and not (objection or self.simulation.foregone(name)):
                break
            verdict = objection or self._vacate(candidate)
            if isinstance(verdict, Reason):
                self.kept[name] = verdict
                self.simulation.spare(name)
            else:
                self.unneeded[name] = self._finding(candidate, verdict)
            judged.append(name)
        return judged

    def _objection(self, candidate: Candidate) -> Reason | None:
        if resting := self._resting(candidate):
            return resting
        name = candidate.node.key
        for pod, doubt in self._snapshot.state.ledger.growth.misjudged.items():
            if pod in self._snapshot.view.pods_by_node[name]:
                # Evicted, it would wait for another probe, and so on for ever.
                return PodBlocks(pod, RefusedElsewhere(doubt.node, doubt.message))
        blocker = self.blockers.blocker(candidate.machine, pods_on(self._snapshot.view, name))
        # A budget that a drain of ours has spent comes back, so the node waits and keeps its timer.
        spent = blocker and isinstance(blocker.cause, BudgetExhausted)
        draining = self._snapshot.state.ledger.changes.removals
        return None if spent and draining and name in self._memory.timers else blocker

    def _resting(self, candidate: Candidate) -> Reason | None:
        """A node that could not be removed is left alone for a while."""
        snapshot, name = self._snapshot, candidate.node.key
        pause = snapshot.settings.unremovable_node_recheck_timeout
        spared = snapshot.state.ledger.shrinkage.spared.get(candidate.machine.key)
        if spared and not snapshot.clock.has_passed(spared.time + pause):
            return RecentlyFailed(spared.time + pause, spared.reason)
        last = self._memory.kept.get(name)
        if last and isinstance(last.reason, NoPlaceForPod):
            still_there = last.reason.pod in snapshot.view.pods_by_node[name]
            if still_there and not self._is_recheck_due(last.since):
                return last.reason
        return None

    def _is_recheck_due(self, refused: datetime) -> bool:
        """A search that fails again logs nothing, so later ones go by the clock, all together."""
        clock, pause = (
            self._snapshot.clock,
            self._snapshot.settings.unremovable_node_recheck_timeout,
        )
        if not clock.has_passed(refused + pause):
            return False
        if not pause:
            return True
        # The scan that finds it due must also leave a deadline for the next.
        this_round = self._snapshot.now - (self._snapshot.now - _EPOCH) % pause
        clock.has_passed(this_round + pause)
        return self._scanned is None or self._scanned < max(refused + pause, this_round)

    def _vacate(self, candidate: Candidate) -> Reason | tuple[Relocation, ...]:
        name = candidate.node.key
        if reason := self._margin.refusal(candidate) or self.simulation.needed.get(name):
            return reason
        timer = self._memory.timers.get(name)
        enough_pods = self._relocations >= MOST_RELOCATIONS and not candidate.empty
        if not timer and (enough_pods or len(self.unneeded) >= MOST_UNNEEDED_NODES):
            return EnoughUnneeded(len(self.unneeded), self._relocations)
        hints = {move.pod: move.node for move in timer.finding.relocations} if timer else {}
        outcome = self.simulation.vacate(name, hints)
        if not isinstance(outcome, Reason):
            self._margin.take(candidate)
            self._relocations += len(outcome)
        return outcome

    def _finding(self, candidate: Candidate, relocations: tuple[Relocation, ...]) -> NodeUnneeded:
        name = candidate.node.key
        timer = self._memory.timers.get(name)
        # Time spent idle is not time spent unready, and the other way round.
        continues = timer and timer.finding.ready == candidate.ready
        since = timer.since if timer and continues else self._snapshot.now
        return NodeUnneeded(
            node=name,
            group=candidate.group.key,
            since=since,
            removable_at=since + candidate.idle_time,
            ready=candidate.ready,
            utilization=candidate.utilization,
            relocations=relocations,
        )
