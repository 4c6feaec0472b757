"""`capstan history` for a fleet: the events of many logs, in the order of their times."""

import heapq
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import NamedTuple

from controller.audit.documents import Document, entry_document
from controller.audit.errors import AuditError, UnknownSubject
from controller.audit.history import matches
from controller.audit.history_context import HistoryContext, context_of
from controller.audit.subjects import Abbreviations
from controller.cli.arguments import Arguments
from controller.cli.history_context import context_document, note_limit, print_open, print_rollouts
from controller.cli.history_filters import (
    NAMED_KINDS,
    limit_of,
    query_of,
    subject_named,
    wants_routine,
)
from controller.cli.printer import Printer, note, print_event_list, print_json
from controller.cli.reading import Window, opened, window_of
from controller.model.codec import UnreadableEvent
from controller.model.event import Entry
from controller.runtime.records import to_entry
from store.errors import LogUnavailableError, StoreError
from store.locations import Logs
from store.query import LogQuery
from store.reader import LogReader

FOLLOW_SECONDS = 1
_TRIES_FOR_A_NEW_LOG = 5
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class _Row(NamedTuple):
    cluster: str
    entry: Entry

    def order(self) -> tuple[datetime, str, int]:
        return self.entry.time, self.cluster, self.entry.seq

    def document(self) -> Document:
        return {"cluster": self.cluster, **entry_document(self.entry)}


def show_fleet(logs: Logs, clusters: list[str], arguments: Arguments) -> int:
    """A log that cannot be read is named and left out, and makes the exit status 1."""
    output, limit = arguments.value("output", "text"), limit_of(arguments)
    with ExitStack() as resources:
        fleet = _MergedLogs(logs, arguments, resources)
        fleet.select(clusters)
        rows, more = fleet.latest(limit) if limit else (fleet.all(), False)
        if more:
            note_limit(limit)
        contexts = {} if output == "jsonl" else fleet.contexts()
        if arguments.is_on("follow"):
            rows = fleet.followed(rows)
        with suppress(BrokenPipeError):
            if output == "json":
                print_event_list(map(_Row.document, rows), more=more, **_merged(contexts))
            else:
                for cluster, context in contexts.items():
                    print_open(Printer(), context, f" in {cluster}")
                if not _print(fleet, rows, as_json=output == "jsonl"):
                    note("No events match.")
                for cluster, context in contexts.items():
                    print_rollouts(Printer(), context, f" in {cluster}")
    return 1 if fleet.unreadable else 0


def _merged(contexts: dict[str, HistoryContext]) -> dict[str, list[Document]]:
    merged = context_document(HistoryContext())
    for cluster, context in contexts.items():
        for name, items in context_document(context).items():
            merged[name] += ({"cluster": cluster, **item} for item in items)
    return merged


def _print(fleet: "_MergedLogs", rows: Iterable[_Row], *, as_json: bool) -> bool:
    printer, abbreviations, shown = Printer(), dict[str, Abbreviations](), False
    width = max(map(len, fleet.readers), default=0)
    id_width = len(str(max(fleet.heads.values(), default=0)))
    for row in rows:
        shown = True
        if as_json:
            print_json(row.document(), one_line=True)
            continue
        if row.cluster not in abbreviations:
            abbreviations[row.cluster] = Abbreviations(fleet.readers[row.cluster])
        printer.abbreviations = abbreviations[row.cluster]
        printer.event(row.entry, id_width, f"{row.cluster:<{width}}  ")
    return shown


class _MergedLogs:
    """The logs of several Clusters, each with its own query, read as one."""

    def __init__(self, logs: Logs, arguments: Arguments, resources: ExitStack) -> None:
        self.readers: dict[str, LogReader] = {}
        self.heads: dict[str, int] = {}
        self.unreadable: set[str] = set()
        self._logs = logs
        self._arguments = arguments
        self._resources = resources
        self._window: Window = (None, None)
        self._queries: dict[str, LogQuery] = {}
        # A name in a filter, as (kind, name), is a mistake only if no log knows it.
        self._known: set[tuple[str, str]] = set()
        self._unknown: dict[tuple[str, str], UnknownSubject] = {}
        self._lacking_names: set[str] = set()
        """The logs that do not know such a name yet, and may learn it while we follow."""
        self._tries: Counter[str] = Counter()

    def select(self, clusters: list[str]) -> None:
        readable = [cluster for cluster in clusters if self._open(cluster)]
        if readable:
            # A time of day must mean one moment for all, so the log that ends last gives the day.
            newest = max(self.readers.values(), key=lambda log: log.head.time or _LONG_AGO)
            self._window = window_of(self._arguments, newest)
        for cluster in readable:
            self._make_query(cluster)
        for (kind, name), error in self._unknown.items():
            if (kind, name) not in self._known:
                nowhere = f"no Cluster's log knows the {kind} {name}. Check the name."
                raise error if len(readable) == 1 else AuditError(nowhere)

    def all(self) -> Iterable[_Row]:
        return heapq.merge(*(self._rows(*each) for each in self._queries.items()), key=_Row.order)

    def latest(self, limit: int) -> tuple[Iterable[_Row], bool]:
        """The last rows, and whether there are earlier ones."""
        backwards = (
            self._rows(cluster, replace(query, newest_first=True))
            for cluster, query in self._queries.items()
        )
        rows = [*islice(heapq.merge(*backwards, key=_Row.order, reverse=True), limit + 1)]
        return reversed(rows[:limit]), len(rows) > limit

    def contexts(self) -> dict[str, HistoryContext]:
        """Only with `--since` or for one log: all of a fleet's rollouts would bury the list."""
        found, is_narrow = {}, self._window[0] or len(self._queries) == 1
        for cluster, query in [*self._queries.items()] if is_narrow else ():
            with self._left_out_on_failure(cluster):
                found[cluster] = context_of(self.readers[cluster], query)
        return found

    def followed(self, first: Iterable[_Row]) -> Iterator[_Row]:
        yield from first
        until, is_over = self._window[1], False
        while not is_over:
            sys.stdout.flush()
            is_over = until is not None and datetime.now(UTC) > until
            time.sleep(0 if is_over else FOLLOW_SECONDS)
            self._advance()
            yield from self.all()

    def _advance(self) -> None:
        for cluster in sorted(self.readers.keys() - self.unreadable):
            with self._left_out_on_failure(cluster):
                after, head = self.heads[cluster], self.readers[cluster].head.seq
                self.heads[cluster] = head
                if head > after and cluster in self._lacking_names:
                    self._make_query(cluster)
                if query := self._queries.get(cluster):
                    self._queries[cluster] = replace(query, after=after, through=head)
        for cluster in () if self._arguments.values("cluster") else self._logs.clusters():
            is_new = cluster not in self.readers.keys() | self.unreadable
            if is_new and not self._may_be_unfinished(cluster) and self._open(cluster):
                self._make_query(cluster)

    def _may_be_unfinished(self, cluster: str) -> bool:
        """A file appears a moment before its tables, so a new log gets a few tries."""
        self._tries[cluster] += 1
        try:
            self._logs.reader(cluster).close()
        except LogUnavailableError:
            raise
        except StoreError:
            return self._tries[cluster] < _TRIES_FOR_A_NEW_LOG
        return False

    def _open(self, cluster: str) -> bool:
        with self._left_out_on_failure(cluster):
            log = self._resources.enter_context(opened(self._logs, cluster))
            self.heads[cluster], self.readers[cluster] = log.head.seq, log
        return cluster in self.readers

    def _make_query(self, cluster: str) -> None:
        arguments = self._arguments
        self._lacking_names.discard(cluster)
        with self._left_out_on_failure(cluster):
            query = query_of(arguments, self._window, partial(self._subjects, cluster))
            filters = zip(NAMED_KINDS, query.and_subjects, strict=False)
            # An empty filter would match everything, where it means that no name is known here.
            if all(subjects or not arguments.values(kind) for kind, subjects in filters):
                self._queries[cluster] = replace(query, through=self.heads[cluster])

    def _subjects(self, cluster: str, kind: str, name: str) -> list[str]:
        try:
            subjects = subject_named(self.readers[cluster], kind, name)
        except UnknownSubject as error:
            self._unknown[kind, name] = error
            self._lacking_names.add(cluster)
            return []
        except AuditError as error:
            raise AuditError(f"in {cluster}, {error}") from None
        self._known.add((kind, name))
        return subjects

    def _rows(self, cluster: str, query: LogQuery) -> Iterator[_Row]:
        if query.after != query.through:
            with self._left_out_on_failure(cluster):
                routine = wants_routine(self._arguments)
                for record in matches(self.readers[cluster], query, routine=routine):
                    yield _Row(cluster, to_entry(record))

    @contextmanager
    def _left_out_on_failure(self, cluster: str) -> Iterator[None]:
        try:
            yield
        except LogUnavailableError:
            raise  # Every other log would be waited for in turn.
        except (StoreError, UnreadableEvent) as error:
            note(f"Leaving out {cluster}: {error}")
            self.unreadable.add(cluster)
            self._queries = {name: q for name, q in self._queries.items() if name != cluster}
