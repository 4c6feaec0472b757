"""The idle timers that other flags, or another build, would have had.

A node is removed once it has been unneeded for --scale-down-unneeded-time. With the recorded
timers, a node that the other flags find unneeded later would seem to go just as soon, and one
that only they find unneeded would never go.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from controller.audit.states import with_ledger
from controller.model.event import Event, Gone
from controller.model.events.lifecycle import ViewSynced
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_down import NodeKept, NodeUnneeded
from controller.state.idleness import IdleTimer
from controller.state.state import State


class WhatIfTimers:
    """Holds only the timers that differ from the recorded ones."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._timers: dict[str, IdleTimer | None] = {}
        """By node. None where no timer would be running."""

    def state_at(self, now: datetime) -> State:
        """The recorded state with these timers. It shares the rest, so it is not to be changed."""
        if not self._timers:
            return self._state
        ledger = self._state.ledger
        merged = ledger.idleness.timers | self._timers
        timers = {node: timer for node, timer in merged.items() if timer}
        kept = {node: why for node, why in ledger.idleness.kept.items() if node not in timers}
        idleness = replace(ledger.idleness, timers=timers, kept=kept)
        # The log has no heartbeat for these timers, so its silence must not count against them.
        return with_ledger(self._state, replace(ledger, time=now, idleness=idleness))

    def finding_for(self, recorded: Event) -> NodeUnneeded | None:
        """The other finding on a node that the recording finds unneeded, or removes."""
        nodes = [recorded.node] if isinstance(recorded, NodeUnneeded) else []
        if isinstance(recorded, RemovalDecided):
            nodes = [victim.node for victim in recorded.victims]
        return next((timer.finding for timer in map(self._timers.get, nodes) if timer), None)

    def follow(self, recorded: Iterable[Event], replayed: Iterable[Event]) -> None:
        """Call it with the decisions of one pass, before the recorded ones are folded."""
        running = self._state.ledger.idleness.timers
        old, new = _by_node(recorded), _by_node(replayed)
        for node in old | new:
            before = running.get(node)
            as_recorded = _timer(old[node]) if node in old else before
            as_replayed = _timer(new[node]) if node in new else self._timers.get(node, before)
            if (as_replayed and as_replayed.since) == (as_recorded and as_recorded.since):
                self.forget(node)
            else:
                self._timers[node] = as_replayed and replace(as_replayed)

    def observe(self, event: Event) -> None:
        match event:
            case Gone("Node", node):
                self.forget(node)
            case ViewSynced():
                self._timers.clear()

    def forget(self, node: str) -> None:
        self._timers.pop(node, None)


def _by_node(events: Iterable[Event]) -> dict[str, NodeKept | NodeUnneeded]:
    return {event.node: event for event in events if isinstance(event, NodeKept | NodeUnneeded)}


def _timer(finding: NodeKept | NodeUnneeded) -> IdleTimer | None:
    return IdleTimer(finding.since, finding) if isinstance(finding, NodeUnneeded) else None
