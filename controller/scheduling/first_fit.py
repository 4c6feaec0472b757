"""First fit over many nodes for many pods, without asking a node twice what it has refused.

Placing a pod only ever takes room away, whether that is CPU, a port or a spread's allowance. So
what a node was once seen to have is a ceiling, and a search skips all that are too low.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from math import inf

from controller.model.facts.pods import Pod
from controller.model.names import HOSTNAME_LABEL
from controller.scheduling.filters.base import RoomCheck
from controller.scheduling.node_info import NodeInfo
from controller.scheduling.prefilter import PreFilterState
from controller.scheduling.sandbox import Sandbox

FEW_HOSTNAMES = 16
"""If affinity confines a pod to so few hostnames, they are asked directly."""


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


class _Partition:
    """Nodes that are in the same zone, or whatever else a pod is spread over."""

    def __init__(self) -> None:
        self.ranks: list[int] = []
        """The positions of its nodes in `FirstFit.names`."""
        self.ceilings: dict[Hashable, _Ceilings] = defaultdict(_Ceilings)
        self.reached: dict[Hashable, int] = {}
        """Where the last search with the very same needs ended."""


class FirstFit:
    """Do not use it after a pod or a node has left the sandbox, by a rollback too."""

    def __init__(self, sandbox: Sandbox, names: Iterable[str] = ()) -> None:
        self.sandbox = sandbox
        self.names = [*names]
        """In the order of preference. More may be appended."""
        self._partitions: dict[tuple[str, ...], dict[Hashable, _Partition]] = {}
        self._sorted: dict[tuple[str, ...], int] = {}

    def first_fit(self, pod: Pod) -> str | None:
        if not self.names or self.sandbox.pod_blocker(pod):
            return None
        state = self.sandbox.prefilter(pod)
        if (hostnames := state.hostnames()) is not None and len(hostnames) <= FEW_HOSTNAMES:
            by_name = self._partitions_by((HOSTNAME_LABEL,))
            ranks = (r for name in hostnames if (name,) in by_name for r in by_name[name,].ranks)
            return self.sandbox.first_fit(pod, [self.names[rank] for rank in sorted(ranks)])
        checks = state.room_checks()
        needs = self.sandbox.equivalence_key(pod), *[(check.key, check.need) for check in checks]
        found = [
            rank
            for partition in self._open_partitions(state)
            if (rank := self._search(partition, pod, checks, needs)) is not None
        ]
        return self.names[min(found)] if found else None

    def _open_partitions(self, state: PreFilterState) -> list[_Partition]:
        """A spread over zones allows all the nodes of a zone or none, and changes with each pod."""
        spreads = state.wide_spreads
        partitions = self._partitions_by(tuple(rule.key for rule in spreads)).values()
        return [
            each for each in partitions if all(s.allows(self._info(each.ranks[0])) for s in spreads)
        ]

    def _partitions_by(self, keys: tuple[str, ...]) -> dict[Hashable, _Partition]:
        partitions = self._partitions.setdefault(keys, defaultdict(_Partition))
        for rank in range(self._sorted.get(keys, 0), len(self.names)):
            domains = tuple(map(self._info(rank).node.labels.get, keys)) if keys else ()
            if None not in domains:
                partitions[domains].ranks.append(rank)
        self._sorted[keys] = len(self.names)
        return partitions

    def _search(
        self, partition: _Partition, pod: Pod, checks: Sequence[RoomCheck], needs: Hashable
    ) -> int | None:
        at = partition.reached.get(needs, 0)
        while (at := self._skip(partition, checks, at)) < len(partition.ranks):
            info = self._info(partition.ranks[at])
            for check in checks:
                if (room := check.room(info)) < check.need:
                    partition.ceilings[check.key].lower(at, room)
                    break
            else:
                if self.sandbox.first_fit(pod, (info.name,)):
                    break
            at += 1
        partition.reached[needs] = at = min(at, len(partition.ranks))
        return partition.ranks[at] if at < len(partition.ranks) else None

    @staticmethod
    def _skip(partition: _Partition, checks: Sequence[RoomCheck], at: int) -> int:
        before = -1
        while before < at < len(partition.ranks):
            before = at
            for check in checks:
                if ceilings := partition.ceilings.get(check.key):
                    at = ceilings.next_with(check.need, at)
        return at

    def _info(self, rank: int) -> NodeInfo:
        return self.sandbox.infos[self.names[rank]]
