"""How the cluster stood over a window of time: counts, and periods in which something held."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from controller.model.event import Entry, Event, Gone
from controller.model.facts.groups import Group
from controller.model.reason import Reason
from controller.planning.snapshot.pairing import pair
from controller.state.state import State
from controller.status.groups import is_ours, skip_reason
from controller.status.lives import Interval, Lives, Periods, PodLife
from controller.status.rollouts import Rollouts

Curve = list[tuple[datetime, int]]
"""Each value holds until the next."""

_EVENTS_BETWEEN_SWEEPS = 10_000


@dataclass(frozen=True, slots=True)
class GroupTimeline:
    group: Group
    """As last seen."""
    skipped: Reason | None
    replicas: Curve
    ready: Curve
    rollouts: list[Interval]


class Timeline:
    """Follows a state from the window's start. Call `see` for each event, and then `finish`."""

    def __init__(self, state: State, window: Interval) -> None:
        self.lives = Lives()
        self.stale = Periods()
        """When the view of the cluster was not current."""
        self.pending = Overlap(window)
        self.longest_wait = timedelta(0)
        self._state = state
        self._window = window
        self._time = start = window[0]
        self._groups: dict[str, Group] = {}
        self._replicas = defaultdict[str, Curve](list)
        self._rollouts = Rollouts(state, start)
        for fact in state.view.facts():
            self.lives.see(fact, start)
            self._see_replicas(fact)
        self.stale.set(not state.ledger.synced, start)

    @property
    def cluster(self) -> str | None:
        return pair(self._state.view).cluster

    def see(self, entry: Entry) -> None:
        """The state has taken the entry."""
        # A clock can be set back, and a chart's axis cannot.
        self._time = min(max(self._time, entry.time), self._window[1])
        self.lives.see(entry.event, self._time)
        self._see_replicas(entry.event)
        self._rollouts.see(entry.event, self._time)
        self.stale.set(not self._state.ledger.synced, self._time)
        if entry.seq % _EVENTS_BETWEEN_SWEEPS == 0:
            # The pods and Machines of a long window would not all fit into memory.
            self._add_waits(pod for pod in self.lives.pods if pod.gone)
            self.lives.pods = [pod for pod in self.lives.pods if not pod.gone]
            self.lives.machines.clear()

    def finish(self) -> None:
        self._add_waits(self.lives.pods)

    def groups(self) -> Iterator[GroupTimeline]:
        """Those that are meant to be scaled, and any other that had a ready node."""
        (start, end), pairing = self._window, pair(self._state.view)
        ready, rollouts = defaultdict[str, list[Interval]](list), defaultdict(list)
        for life in self.lives.nodes:
            ready[self.lives.group_of_node(life)] += life.ready_intervals(end)
        for rollout in self._rollouts.all:
            rollouts[rollout.group].append((rollout.began or start, rollout.ended or end))
        for key, group in sorted(self._groups.items()):
            if is_ours(group, pairing) or ready[key]:
                skipped = skip_reason(group, pairing)
                nodes = Overlap(self._window, ready[key]).curve()
                yield GroupTimeline(group, skipped, self._replicas[key], nodes, rollouts[key])

    def _see_replicas(self, event: Event) -> None:
        match event:
            case Group(key=key, replicas=replicas):
                self._groups[key] = event
            case Gone("Group", key):
                replicas = 0
            case _:
                return
        curve = self._replicas[key]
        if not curve or curve[-1][1] != replicas:
            curve.append((self._time, replicas))

    def _add_waits(self, pods: Iterable[PodLife]) -> None:
        start, end = self._window
        for life in pods:
            if wait := life.wait(end):
                self.pending.add(wait)
                since, until = wait
                # A pod that was waiting already at the start has waited since it was created.
                since = min(life.pod.created, since) if since == start else since
                self.longest_wait = max(self.longest_wait, until - since)


class Overlap:
    """How many intervals hold at each moment. One that lasts to the end stays open."""

    def __init__(self, window: Interval, intervals: Iterable[Interval] = ()) -> None:
        start, self._end = window
        self._changes = Counter({start: 0})
        for interval in intervals:
            self.add(interval)

    def add(self, interval: Interval) -> None:
        since, until = interval
        self._changes[since] += 1
        self._changes[until] -= until < self._end

    def curve(self) -> Curve:
        curve: Curve = []
        for time, change in sorted(self._changes.items()):
            if change or not curve:
                curve.append((time, change + (curve[-1][1] if curve else 0)))
        return curve
