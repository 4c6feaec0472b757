"""Adds up what the node groups cost, at the prices of each moment."""

from datetime import datetime

from controller.model.event import Event, Gone
from controller.state.state import State
from controller.status.costs import NodesCost, cluster_cost

_BEARING_ON_COST = frozenset(
    {"Node", "Machine", "MachineSet", "Group", "InfraTemplate", "Prices", "ViewSynced"}
)


class Meter:
    def __init__(self, start: datetime) -> None:
        self.bill = 0.0
        self.unpriced_node_hours = 0.0
        self.assumed = False
        """For any of the time."""
        self._since = start
        self._rate = NodesCost()
        self._is_stale = True

    def note(self, event: Event) -> None:
        kind = event.kind if isinstance(event, Gone) else type(event).__name__
        self._is_stale |= kind in _BEARING_ON_COST

    def read(self, state: State) -> None:
        """The state has taken every event that was noted."""
        if self._is_stale and state.ledger.synced:
            self.run_until(state.ledger.time or self._since)
            self._rate, assumed = cluster_cost(state, self._since)
            self.assumed |= assumed and self._rate.priced > 0
            self._is_stale = False

    def run_until(self, time: datetime) -> None:
        hours = max((time - self._since).total_seconds(), 0) / 3600
        self.bill += hours * self._rate.hourly
        self.unpriced_node_hours += hours * self._rate.unpriced
        self._since = max(time, self._since)
