"""First fit over many nodes for many pods, without asking a node twice what it has refused.

Placing a pod only ever takes room away, whether that is CPU, a port or a spread's allowance. So
what a node was once seen to have is a ceiling, and a search leaps over all that are too low.
"""

from collections.abc import Hashable, Iterable, Sequence
from math import inf

from controller.model.facts.pods import Pod
from controller.model.names import HOSTNAME_LABEL
from controller.scheduling.checklist import Checklist
from controller.scheduling.filters.base import Gauge
from controller.scheduling.host import Host
from controller.scheduling.sandbox import Sandbox

FEW_HOSTS = 16
"""A pod that must join its peers on one of so few is not worth a search."""


class _Ceilings:
    """The most room that each position can have, and each block of 2, 4, 8 and so on."""

    def __init__(self) -> None:
        self._levels: list[dict[int, float]] = [{}]

    def next_with(self, need: int, start: int) -> int:
        """The first position from `start` that is not known to have less."""
        levels = self._levels
        while levels[0].get(start, inf) < need:
            level = 1
            while level < len(levels) and levels[level].get(start >> level, inf) < need:
                level += 1
            start = (start >> level - 1) + 1 << level - 1
        return start

    def lower(self, position: int, room: float) -> None:
        for blocks in self._levels:
            blocks[position] = room
            if position ^ 1 not in blocks:
                return
            room, position = max(room, blocks[position ^ 1]), position >> 1
        self._levels.append({position: room})


class _Lane:
    """Nodes that are in the same zone, or whatever else a pod is spread over."""

    def __init__(self) -> None:
        self.ranks: list[int] = []
        """Of its nodes, in the pool."""
        self.ceilings: dict[Hashable, _Ceilings] = {}
        self.reached: dict[Hashable, int] = {}
        """Where the last search with the very same needs ended."""


class Pool:
    """It is void once a pod or a node has been taken out of the sandbox, by a rollback too."""

    def __init__(self, sandbox: Sandbox, names: Iterable[str] = ()) -> None:
        self.sandbox = sandbox
        self.names = [*names]
        """In the order of preference. More may be appended."""
        self._lanes: dict[tuple[str, ...], dict[Hashable, _Lane]] = {}
        self._sorted: dict[tuple[str, ...], int] = {}

    def first_fit(self, pod: Pod) -> str | None:
        if not self.names or self.sandbox.obstacle(pod):
            return None
        checklist = self.sandbox.checklist(pod)
        if (hostnames := checklist.hostnames()) is not None and len(hostnames) <= FEW_HOSTS:
            lanes = self._lanes_by((HOSTNAME_LABEL,))
            ranks = (r for name in hostnames if (name,) in lanes for r in lanes[name,].ranks)
            return self.sandbox.first_fit(pod, [self.names[rank] for rank in sorted(ranks)])
        gauges = checklist.gauges()
        wish = self.sandbox.likeness(pod), *[(gauge.key, gauge.need) for gauge in gauges]
        found = [
            rank
            for lane in self._open_lanes(checklist)
            if (rank := self._search(lane, pod, gauges, wish)) is not None
        ]
        return self.names[min(found)] if found else None

    def _open_lanes(self, checklist: Checklist) -> list[_Lane]:
        """A spread over zones allows all the nodes of a zone or none, and changes with each pod."""
        spreads = checklist.wide_spreads
        lanes = self._lanes_by(tuple(rule.key for rule in spreads)).values()
        return [each for each in lanes if all(s.allows(self._host(each.ranks[0])) for s in spreads)]

    def _lanes_by(self, keys: tuple[str, ...]) -> dict[Hashable, _Lane]:
        lanes = self._lanes.setdefault(keys, {})
        for rank in range(self._sorted.get(keys, 0), len(self.names)):
            domains = tuple(map(self._host(rank).node.labels.get, keys)) if keys else ()
            if None not in domains:
                (lanes.get(domains) or lanes.setdefault(domains, _Lane())).ranks.append(rank)
        self._sorted[keys] = len(self.names)
        return lanes

    def _search(self, lane: _Lane, pod: Pod, gauges: Sequence[Gauge], wish: Hashable) -> int | None:
        at = lane.reached.get(wish, 0)
        while (at := self._leap(lane, gauges, at)) < len(lane.ranks):
            host = self._host(lane.ranks[at])
            for gauge in gauges:
                if (room := gauge.room(host)) < gauge.need:
                    if gauge.key not in lane.ceilings:
                        lane.ceilings[gauge.key] = _Ceilings()
                    lane.ceilings[gauge.key].lower(at, room)
                    break
            else:
                if self.sandbox.first_fit(pod, (host.name,)):
                    break
            at += 1
        lane.reached[wish] = at = min(at, len(lane.ranks))
        return lane.ranks[at] if at < len(lane.ranks) else None

    @staticmethod
    def _leap(lane: _Lane, gauges: Sequence[Gauge], at: int) -> int:
        before = -1
        while before < at < len(lane.ranks):
            before = at
            for gauge in gauges:
                if ceilings := lane.ceilings.get(gauge.key):
                    at = ceilings.next_with(gauge.need, at)
        return at

    def _host(self, rank: int) -> Host:
        return self.sandbox.hosts[self.names[rank]]
