"""The idle timers that other flags, or another build, would have had.

A removal comes an unneeded time after a verdict. Were the recorded timers used throughout, a node
found unneeded later would seem to go just as soon, and one that only the other flags find
unneeded would never go.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from controller.model.event import Event, Gone
from controller.model.events.lifecycle import ViewSynced
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_down import NodeKept, NodeUnneeded
from controller.state.idleness import IdleTimer
from controller.state.state import State


class OtherTimers:
    """Holds only those that depart from the recording, so without a difference it does nothing."""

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
        state = State(replace(ledger, time=now, idleness=idleness))
        state.view = self._state.view
        return state

    def finding_for(self, recorded: Event) -> NodeUnneeded | None:
        """The other finding on a node that the recording finds unneeded, or removes."""
        nodes = [recorded.node] if isinstance(recorded, NodeUnneeded) else []
        if isinstance(recorded, RemovalDecided):
            nodes = [victim.node for victim in recorded.victims]
        return next((timer.finding for timer in map(self._timers.get, nodes) if timer), None)

    def follow(self, recorded: Iterable[Event], replayed: Iterable[Event]) -> None:
        """Takes the decisions of one moment, before the state takes the recorded ones."""
        running = self._state.ledger.idleness.timers
        old, new = _verdicts(recorded), _verdicts(replayed)
        for node in old | new:
            before = running.get(node)
            theirs = _timer(old[node]) if node in old else before
            ours = _timer(new[node]) if node in new else self._timers.get(node, before)
            if (ours and ours.since) == (theirs and theirs.since):
                self.forget(node)
            else:
                self._timers[node] = ours and replace(ours)

    def observe(self, event: Event) -> None:
        match event:
            case Gone("Node", node):
                self.forget(node)
            case ViewSynced():
                self._timers.clear()

    def forget(self, node: str) -> None:
        self._timers.pop(node, None)


def _verdicts(events: Iterable[Event]) -> dict[str, NodeKept | NodeUnneeded]:
    return {event.node: event for event in events if isinstance(event, NodeKept | NodeUnneeded)}


def _timer(verdict: NodeKept | NodeUnneeded) -> IdleTimer | None:
    return IdleTimer(verdict.since, verdict) if isinstance(verdict, NodeUnneeded) else None
