"""How many removals may run at once, and when: cooldowns, parallelism and limits on evictions."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property

from controller.model.facts.machines import Machine
from controller.model.facts.pods import Budget
from controller.model.reason import Reason
from controller.model.reasons.consolidation import AnotherReplacement, EvictionsSpent
from controller.model.reasons.disruption import BudgetInUse, ItsGroup, ParallelismReached
from controller.model.reasons.limits import DecrementUnconfirmed, WriteUnfinished
from controller.planning.disruption.blockers.pods import pod_blocker, treatments_on
from controller.planning.disruption.candidates import Candidate
from controller.planning.disruption.cooldowns import Cooldowns
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import MemberState
from controller.state.changes import Change
from controller.state.consolidation import HOUR, evicted_from

NODES, DRAINS = "max-scale-down-parallelism", "max-drain-parallelism"
EVERY_GROUP = ""
WAVE_GAP = timedelta(seconds=30)
"""Nodes that fall idle together may be found by different scans."""


class Budgets:
    """Shared by all methods, and spent by the removals under way and those of this pass."""

    def __init__(self, snapshot: ClusterSnapshot, replacement: Change | None = None) -> None:
        """`replacement` is the one whose removal is to be judged, if any."""
        self._snapshot = snapshot
        self._replacement = replacement
        # A replacement has bought its nodes, and would pay twice for as long as it waited.
        self._cooldowns = Cooldowns(snapshot, after_add=replacement is None)
        self._taken: list[str] = []
        self._running = Counter[tuple[str, str]]()
        """By flag, and by the group that they count against."""
        self._drawn: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By budget and node: the pods that drains in progress evict."""
        pretended = self._count_removals()
        for name, (_, member) in snapshot.membership.items():
            if member.state is MemberState.LEAVING and member.machine and name not in pretended:
                self._draw(member.machine, name)

    def blocker(self, candidate: Candidate) -> Reason | None:
        """Why the node may not go now."""
        settings, group = self._snapshot.settings, candidate.group.key
        if pause := self._cooldowns.of(group, in_wave=self._is_in_wave(candidate)):
            return pause
        if self._replacement is None and (other := self._replacement_first(candidate)):
            return other
        limits = {
            NODES: settings.max_scale_down_parallelism,
            DRAINS: settings.max_drain_parallelism,
        }
        for flag in _flags(drains=not candidate.empty):
            if self._running[flag, EVERY_GROUP] + self._running[flag, group] >= limits[flag]:
                return ParallelismReached(flag, limits[flag])
        in_use = self._budget_in_use(candidate)
        blocker = in_use or pod_blocker(self._snapshot, candidate.machine, candidate.node)
        return blocker or self.evictions_blocker([candidate.node.key])

    def queue_blocker(self, candidate: Candidate) -> Reason | None:
        """Why the node may not even join a replacement, which can wait for other drains to end."""
        pause = self._cooldowns.of(candidate.group.key)
        return pause or self.evictions_blocker([candidate.node.key])

    def evictions_blocker(self, nodes: Iterable[str]) -> EvictionsSpent | None:
        if not (limit := self._snapshot.settings.max_evictions_per_hour):
            return None
        wanted, spent = self._pods_on(nodes), self._evicted + self._pods_on(self._taken)
        return EvictionsSpent(wanted, spent, limit) if wanted and spent + wanted > limit else None

    def take(self, candidate: Candidate) -> None:
        self._running.update((flag, EVERY_GROUP) for flag in _flags(not candidate.empty))
        self._draw(candidate.machine, candidate.node.key)
        self._taken.append(candidate.node.key)

    def _replacement_first(self, candidate: Candidate) -> AnotherReplacement | None:
        """Its pods might land on a node that the next replacement takes, and so move twice."""
        changes = self._snapshot.ledger.changes.replacements
        is_held = candidate.group.settings.consolidate and candidate.ready and not candidate.empty
        waiting = (AnotherReplacement(each.id) for each in changes if is_held and each.waiting)
        return next(waiting, None)

    @cached_property
    def _evicted(self) -> int:
        """In the last hour, and by the drains that other replacements have yet to begin."""
        ledger, clock = self._snapshot.ledger, self._snapshot.clock
        recent = (e for e in ledger.consolidation.evictions if not clock.has_passed(e.time + HOUR))
        others = (each for each in ledger.changes.replacements if each is not self._replacement)
        waiting = (victim.node for change in others for victim in change.waiting)
        return sum(each.pods for each in recent) + self._pods_on(waiting)

    def _pods_on(self, nodes: Iterable[str]) -> int:
        return sum(len(evicted_from(self._snapshot.view, name)) for name in nodes)

    def _is_in_wave(self, candidate: Candidate) -> bool:
        """An empty node that has only waited for its turn, or comes due while others go."""
        timer = self._snapshot.ledger.idleness.timers.get(candidate.node.key)
        wait = timer.deferred if timer else None
        wait = wait.reason if isinstance(wait, ItsGroup) else wait
        is_queued = isinstance(wait, ParallelismReached | WriteUnfinished | DecrementUnconfirmed)
        return candidate.empty and (is_queued if wait else self._is_wave_running)

    @cached_property
    def _is_wave_running(self) -> bool:
        ledger, since = self._snapshot.ledger, self._snapshot.now - WAVE_GAP
        return any(each.step for each in ledger.changes.removals.values()) or any(
            each.succeeded and each.succeeded > since for each in ledger.shrinkage.groups.values()
        )

    def _count_removals(self) -> set[str]:
        """Returns the nodes that only a dry run has removed, which hold up nothing."""
        view, pretended = self._snapshot.view, set[str]()
        for removal in self._snapshot.ledger.changes.removals.values():
            if removal.intent.dry_run:
                pretended.update(victim.node for victim in removal.victims)
                continue
            for victim in (victim for victim in removal.victims if victim.node):
                wait = removal.waits.get(victim.machine)
                # A deletion can hang for ever, and must not stop the other groups when it does.
                against = removal.group if removal.stuck or (wait and wait.stuck) else EVERY_GROUP
                drains = any(move.pod in view.pods_by_node[victim.node] for move in victim.moves)
                # As in Cluster Autoscaler, how long the provider takes holds up no other node.
                if removal.step or drains or (wait and wait.stuck):
                    self._running.update((flag, against) for flag in _flags(drains))
        return pretended

    def _budget_in_use(self, candidate: Candidate) -> BudgetInUse | None:
        """A drain alone can evict one pod after another. Two must fit in the budget together."""
        budgets = self._snapshot.view.all(Budget)
        for key, wanted in self._demands(candidate.machine, candidate.node.key).items():
            drawn, allowed = self._drawn.get(key), budgets[key].allowed
            if drawn and drawn.total() + wanted > allowed:
                return BudgetInUse(key, allowed, wanted, tuple(drawn))
        return None

    def _draw(self, machine: Machine, node: str) -> None:
        for key, count in self._demands(machine, node).items():
            self._drawn[key][node] += count

    def _demands(self, machine: Machine, node: str) -> Counter[str]:
        """Terminating pods count too, since the budget's status may not show them yet."""
        treated = treatments_on(self._snapshot, machine, node)
        return Counter(budget.key for pod, how in treated for budget in how.charges(pod))


def beyond_any_hour(snapshot: ClusterSnapshot, node: str) -> EvictionsSpent | None:
    """No wait would let this node go, so it must not be tainted or hold room on others."""
    limit = snapshot.settings.max_evictions_per_hour
    wanted = len(evicted_from(snapshot.view, node)) if limit else 0
    return EvictionsSpent(wanted, 0, limit) if wanted > limit else None


def _flags(drains: bool) -> tuple[str, ...]:
    return (NODES, DRAINS) if drains else (NODES,)
