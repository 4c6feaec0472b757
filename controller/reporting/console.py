"""Prints each event of the log on standard error, at the level that suits it."""

import logging
from collections.abc import Sequence

from controller.model.event import Entry, Event, Fact, Gone
from controller.model.events.faults import SetAside
from controller.model.events.groups import ShapeLearned
from controller.model.events.lifecycle import PassPlanned, StillWatching, ViewLost
from controller.model.events.promises import MachineAwaited, NodeDidNotHelp, PromiseBroken
from controller.model.events.removal import DeletionStuck, RemovalAbandoned, RemovalStuck
from controller.model.events.replacement import ReplacementUndone
from controller.model.events.scale_down import NodeKept
from controller.model.events.scale_up import DuplicateSuppressed, ScaleUpAbandoned
from controller.model.facts.groups import Unreadable
from controller.telemetry.logs import level_for
from controller.telemetry.spans import trace_id

# JSON lines carry this name, and log pipelines select by it.
logger = logging.getLogger("controller.runtime.narration")


def print_events(log_id: str, entries: Sequence[Entry]) -> None:
    for entry in entries:
        if logger.isEnabledFor(level := _level(entry.event)):
            decision = entry.decision
            fields = {
                "seq": entry.seq,
                "event": type(entry.event).__name__,
                "decision": decision,
                "trace_id": decision and trace_id(log_id, decision),
            }
            logger.log(level, "%s", entry.event.describe(), extra=fields)


def _level(event: Event) -> int:
    match event:
        case Unreadable() | SetAside():
            return logging.WARNING
        # Many run Cluster Autoscaler with -v=4, which must not print every pod of the cluster.
        case Fact() | Gone():
            return level_for(5)
        case PassPlanned() | StillWatching():
            return level_for(4)
        case DuplicateSuppressed() | MachineAwaited() | ShapeLearned() | NodeKept():
            return level_for(1)
        case ViewLost(ViewLost.LEASE):
            return logging.INFO
        case ViewLost() | PromiseBroken() | ScaleUpAbandoned() | NodeDidNotHelp():
            return logging.WARNING
        case RemovalAbandoned() | RemovalStuck() | DeletionStuck() | ReplacementUndone():
            return logging.WARNING
    return logging.INFO
