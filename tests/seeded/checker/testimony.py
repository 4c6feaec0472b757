"""What one replica's log says, read without the controller's fold."""

import math
from dataclasses import dataclass, field

from controller.model.event import Gone
from controller.model.events.demand import StatusDecided
from controller.model.events.lifecycle import ControllerStarted, ViewLost, ViewSynced
from controller.model.events.removal import (
    RemovalAbandoned,
    RemovalDecided,
    RemovalStepTaken,
    VictimSpared,
)
from controller.model.events.scale_up import ReplicasWritten, ScaleUpAbandoned, ScaleUpDecided
from controller.model.events.traces import ChoreFinished, NodeLeftoversFound, SoftTaintsDecided
from controller.model.facts.groups import Unreadable
from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from tests.seeded.checker import tolerances
from tests.seeded.checker.history import now

INTENTS = (ScaleUpDecided, RemovalDecided, SoftTaintsDecided, NodeLeftoversFound, StatusDecided)


@dataclass
class Intent:
    entry: object
    known_sizes: set = field(default_factory=set)
    """The values of the group's replicas that the log has shown since."""
    spared: set = field(default_factory=set)

    @property
    def event(self):
        return self.entry.event

    @property
    def victims(self):
        return [victim for victim in self.event.victims if victim.machine not in self.spared]


class Testimony:
    def __init__(self, autoscaler):
        self.autoscaler = autoscaler
        self.frozen = (-math.inf, -math.inf)
        """The latest time in which the process did not run, from and to."""
        self.started_at = -math.inf
        self.leads_since = -math.inf
        """Then it listed the groups again, however its watches lagged."""
        self.lagged_until = math.inf
        """Whoever controls the watches can say when they were last made to lag."""
        self.entries = []
        self._forget()

    def _forget(self):
        self.open = {}
        self.seen = set()
        """The keys of the Nodes and Machines in the view."""
        self.blind_since = -math.inf

    def record(self, entry):
        if entry.seq <= len(self.entries):
            # The log was lost, or replaced by an older copy of itself.
            self._forget()
            self.entries = self.entries[: entry.seq - 1]
            for kept in self.entries:
                self._read(kept)
        self.entries.append(entry)
        self._read(entry)

    def holds(self, entry):
        """It is in the present log, and not in one that was lost or in another replica's."""
        return entry.seq <= len(self.entries) and self.entries[entry.seq - 1] is entry

    def intents(self, kind, group=None):
        found = (intent for intent in self.open.values() if isinstance(intent.event, kind))
        return [intent for intent in found if group is None or intent.event.group == group]

    @property
    def flight_seconds(self):
        """From the moment at which a write leaves until the server takes it."""
        connections = self.autoscaler.management, self.autoscaler.workload
        return max(each.latency_seconds for each in connections) + 0.001

    def ago(self, seconds):
        """The moment at which the process had that long to run until now."""
        start, end = self.frozen
        return now() - seconds - (end - start if end > now() - seconds else 0)

    def horizon(self):
        """The view shows everything that happened up to this moment."""
        oldest = now() - tolerances.UNNOTICED_LAG
        may_lag = max(self.lagged_until, self.frozen[1]) > oldest
        return max(oldest if may_lag else now() - tolerances.RACE, self.started_at)

    def _read(self, entry):
        match event := entry.event:
            case Node() | Machine():
                self.seen.add(f"{type(event).__name__}/{event.key}")
            case Unreadable():
                self.seen.add(f"Unreadable/{event.key}")
            case Gone():
                self.seen.discard(f"{event.kind}/{event.key}")
            case ControllerStarted():
                self.started_at, self.blind_since = now(), -math.inf
            case ViewLost():
                self.blind_since = min(self.blind_since, now())
            case ViewSynced():
                self.blind_since = math.inf
            case _:
                self._follow_intents(entry)

    def _follow_intents(self, entry):
        event = entry.event
        if isinstance(event, INTENTS) and not getattr(event, "dry_run", False):
            self.open[entry.seq] = Intent(entry, {getattr(event, "replicas_before", None)})
        elif isinstance(event, VictimSpared) and event.decision in self.open:
            self.open[event.decision].spared.add(event.machine)
        elif isinstance(event, ReplicasWritten):
            for intent in self.intents(RemovalDecided, event.group):
                intent.known_sizes.add(event.replicas)
            if any(each.entry.seq == event.decision for each in self.intents(ScaleUpDecided)):
                del self.open[event.decision]
        elif isinstance(event, ScaleUpAbandoned | RemovalAbandoned | ChoreFinished) or (
            isinstance(event, RemovalStepTaken) and event.next_step is None
        ):
            self.open.pop(event.decision, None)
