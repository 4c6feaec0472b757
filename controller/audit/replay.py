"""Decides again from a log, and compares."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from controller.audit.states import Progress, Span, entries, fold, span_of, state_at, unobserved
from controller.model.codec import to_json
from controller.model.event import Entry, Event
from controller.model.events.lifecycle import PassPlanned
from controller.planning.plan import plan
from controller.state.state import State
from store.reader import LogReader


@dataclass(frozen=True, slots=True)
class Divergence:
    """The same build, settings and state led to another decision: a bug, or an altered log."""

    seq: int
    time: datetime
    recorded: Event | None
    replayed: Event | None


@dataclass(slots=True)
class Replay:
    span: Span
    passes: int = 0
    decisions: int = 0
    divergence: Divergence | None = None
    """The first one, at which the replay stopped."""


def replay(log: LogReader, span: Span | None = None, *, progress: Progress = unobserved) -> Replay:
    span = span or span_of(log)
    state, result = state_at(log, span.after, progress), Replay(span)
    stream = entries(log, span, progress)
    for entry in stream:
        recorded = []
        if isinstance(entry.event, PassPlanned):
            recorded = list(islice(stream, max(entry.event.decisions, 0)))
            result.passes += 1
            result.decisions += len(recorded)
            result.divergence = _divergence(state, entry, entry.event, recorded)
            if result.divergence:
                break
        for each in (entry, *recorded):
            fold(state, each)
    return result


def _divergence(
    state: State, entry: Entry, marker: PassPlanned, recorded: list[Entry]
) -> Divergence | None:
    replayed = plan(state, state.ledger.settings, marker.now, marker.scope).decisions
    for index in range(max(len(recorded), len(replayed))):
        old = recorded[index].event if index < len(recorded) else None
        new = replayed[index] if index < len(replayed) else None
        if not _same(old, new):
            return Divergence(entry.seq + 1 + index, entry.time, old, new)
    return None


def _same(old: Event | None, new: Event | None) -> bool:
    if old is None or new is None or type(old) is not type(new):
        return False
    return old == new or to_json(old) == to_json(new)
