"""Everything that the page shows, as plain values. Times are seconds since 1970."""

import heapq
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import chain
from operator import attrgetter
from typing import Any

from controller.audit.history import OBSERVED
from controller.audit.lookup import Lookup
from controller.audit.replacements import replacement_behind, whole_story
from controller.audit.states import Progress, SeqRange, covered_window, entries, fold, state_at
from controller.audit.story import evidence_of, outcome_of, rejected_by, steps_of
from controller.audit.subjects import Abbreviations
from controller.audit.why.question import why
from controller.model.codec import EVENT_TYPES
from controller.model.event import Entry
from controller.model.events import groups, promises, removal, replacement, scale_up
from controller.model.money import ASSUMPTION, figure
from controller.model.prose import counted
from controller.model.reasons.faults import InternalError
from controller.model.terminal import inert
from controller.runtime.records import to_entry
from controller.state.state import State
from controller.status.costs import cluster_cost, savings_of
from controller.status.groups import NOT_OURS
from controller.status.lives import SIMULTANEOUS, Interval, NodeLife
from controller.status.timeline import Curve, GroupTimeline, Timeline
from store.query import LogQuery
from store.reader import LogReader

Content = dict[str, Any]

MOST_LINES = 40
"""Of one list in a decision's evidence. `capstan history ID` has them all."""
_MACHINE_OUTLIVES_NODE = timedelta(minutes=1)

# The turning points, which get a mark on the charts.
_MARKS: dict[type, str] = {
    scale_up.ScaleUpDecided: "up",
    removal.RemovalDecided: "down",
    replacement.ReplacementDecided: "swap",
    replacement.ReplacementUndone: "problem",
    scale_up.ScaleUpDeclined: "problem",
    scale_up.ScaleUpAbandoned: "problem",
    promises.PromiseBroken: "problem",
    promises.NodeDidNotHelp: "problem",
    removal.RemovalAbandoned: "problem",
    removal.RemovalStuck: "problem",
    removal.DeletionStuck: "problem",
}


def content_of(log: LogReader, span: SeqRange, progress: Progress) -> Content:
    """`span` holds the events of the window that was asked for, and at least one.

    The nodes and then the events are read from the log as they are iterated.
    """
    state = state_at(log, span.after, progress)
    start, end = window = covered_window(log, span, state)
    timeline = Timeline(state, window)
    for entry in entries(log, span, progress):
        fold(state, entry)
        timeline.see(entry)
    timeline.finish()

    writer, lives = _Writer(log, Lookup(log, span.through, end), span), timeline.lives
    return {
        "start": _seconds(start),
        "end": _seconds(end),
        "cluster": inert(timeline.cluster or ""),
        "build": inert(state.ledger.build),
        "blind": _intervals(timeline.stale.until(end)),
        "pending": _curve(timeline.pending.curve()),
        "longestWait": timeline.longest_wait.total_seconds(),
        "costs": _costs(state, end),
        "groups": [*map(writer.group, timeline.groups())],
        "nodes": (writer.node(life, lives.group_of_node(life)) for life in lives.nodes),
        "events": writer.events(),
    }


def _costs(state: State, end: datetime) -> Content:
    try:
        (cost, assumed), savings = cluster_cost(state, end), savings_of(state)
    except Exception as error:
        # The report may be what tells of the object that the planner fails on.
        note = f"{InternalError.of(error, 'reporting').explain()}."
        return {"hourly": "unknown", "saving": None, "note": note}
    notes = ["Costs are for an hour, as of the end."]
    if assumed or (savings and savings.hourly and savings.assumed):
        notes.append(f"No group has a price, so they are at {ASSUMPTION}.")
    if cost.unpriced:
        notes.append(f"They leave out {counted(cost.unpriced, 'node')} without a price.")
    if savings and savings.hourly:
        notes.append(f"Consolidation would take {counted(savings.evictions, 'eviction')}.")
    return {
        "hourly": figure(cost.hourly) if cost.priced or not cost.unpriced else "unknown",
        "saving": figure(savings.hourly) if savings and savings.hourly else None,
        "note": " ".join(notes),
    }


class _Writer:
    """Puts groups, nodes and events into words, and fetches the older events that they cite."""

    def __init__(self, log: LogReader, lookup: Lookup, span: SeqRange) -> None:
        self._log = log
        self._lookup = lookup
        self._abbreviations = Abbreviations(log)
        self._span = span
        self._cited: set[int] = set()

    def text(self, text: str) -> str:
        return inert(self._abbreviations.applied_to(text))

    def group(self, timeline: GroupTimeline) -> Content:
        group = timeline.group
        bounds = f"{group.minimum} to {group.maximum} nodes"
        if timeline.skipped:
            bounds = f"not scaled: {timeline.skipped.explain()}"
        return {
            "key": inert(group.key),
            "name": self.text(group.key),
            "bounds": self.text(bounds),
            "replicas": _curve(timeline.replicas),
            "ready": _curve(timeline.ready),
            "rollouts": _intervals(timeline.rollouts),
        }

    def node(self, life: NodeLife, group: str) -> Content:
        lookup = self._lookup
        if life.gone:
            # A name can come back. The Machine's end is logged a little after the node's.
            position = self._log.seq_at(life.gone + _MACHINE_OUTLIVES_NODE)
            lookup = Lookup(self._log, min(position, lookup.position), life.gone)
        answer = why(lookup, f"node/{life.node.key}")
        self._cited.update(entry.seq for entry in answer.chain if not self._is_listed(entry))
        return {
            "name": inert(life.node.key),
            "group": inert(group),
            "since": _seconds(life.born),
            "until": _seconds(life.gone or lookup.time),
            "status": answer.status,
            "summary": [*map(self.text, answer.paragraphs)],
            "moves": self._lines(
                f"{pod}: {to or 'no node'}" for pod, to in answer.destinations.items()
            ),
            "chain": [entry.seq for entry in answer.chain],
        }

    def events(self) -> Iterator[Content]:
        """Iterate this after the nodes, since it includes the events that they cite."""
        cited = chain(self._fetched(self._cited), self._listed())
        roots = {root for entry in cited if (root := entry.decision or 0) <= self._span.after}
        roots |= {self._replacement_behind(entry) or 0 for entry in self._fetched(roots - {0})}
        older = {entry.seq for root in roots if root for entry in whole_story(self._lookup, root)}
        others = (e for e in self._fetched(self._cited | older) if not self._is_listed(e))
        yield from map(self._event, heapq.merge(others, self._listed(), key=attrgetter("seq")))

    def _listed(self) -> Iterator[Entry]:
        span, told = self._span, [n for n, t in EVENT_TYPES.items() if t.history_kind != OBSERVED]
        query = LogQuery(after=span.after, through=span.through, types=told)
        return map(to_entry, self._log.query(query))

    def _is_listed(self, entry: Entry) -> bool:
        return entry.seq > self._span.after and entry.event.history_kind != OBSERVED

    def _fetched(self, seqs: Iterable[int]) -> Iterator[Entry]:
        return map(to_entry, filter(None, map(self._log.get, sorted(seqs))))

    def _replacement_behind(self, entry: Entry) -> int | None:
        found = replacement_behind(self._lookup, entry)
        return found.seq if found else None

    def _event(self, entry: Entry) -> Content:
        event, is_listed = entry.event, self._is_listed(entry)
        story = steps_of(self._lookup, entry.seq) if entry.decision == entry.seq else []
        evidence = evidence_of(event) if story else {}
        fields = {
            "seq": entry.seq,
            "time": _seconds(entry.time),
            "kind": event.history_kind,
            "text": self.text(event.describe()),
            "listed": is_listed,
            "mark": self._mark(entry),
            "decision": entry.decision,
            "partOf": self._replacement_behind(entry),
            "subjects": [*map(inert, event.subjects())] if is_listed or story else None,
            "outcome": self.text(outcome_of(story)),
            "rejected": self._lines(rejected_by(event)),
            "evidence": [(name, self._lines(lines)) for name, lines in evidence.items()],
        }
        return {name: value for name, value in fields.items() if value}

    def _mark(self, entry: Entry) -> str | None:
        match entry.event:
            case groups.GroupAssessed(blocker=blocker):
                return "problem" if blocker and not isinstance(blocker, NOT_OURS) else None
            case scale_up.DuplicateSuppressed(decision=decision):
                # A scale-up's own pods are logged as covered along with it, which is no news.
                promise = self._log.get(decision)
                return None if promise and entry.time - promise.time <= SIMULTANEOUS else "held"
        return _MARKS.get(type(entry.event))

    def _lines(self, lines: Iterable[str]) -> list[str]:
        every = list(lines)
        more = [f"and {len(every) - MOST_LINES} more"] if len(every) > MOST_LINES else []
        return [*map(self.text, every[:MOST_LINES]), *more]


def _seconds(time: datetime) -> float:
    return round(time.timestamp(), 3)


def _curve(curve: Curve) -> list[tuple[float, int]]:
    return [(_seconds(time), value) for time, value in curve]


def _intervals(intervals: list[Interval]) -> list[tuple[float, float]]:
    return [(_seconds(since), _seconds(until)) for since, until in intervals if since < until]
