"""Between the controller's events and the store's records."""

from collections.abc import Sequence
from datetime import datetime

from controller.model.codec import UnreadableEvent, decode, encode
from controller.model.event import Entry, Event, Fact, Gone
from controller.model.events.lifecycle import PassPlanned, StillWatching
from controller.model.facts.pods import Pod, Shape
from controller.state.view import View
from controller.telemetry.spans import trace_id
from store.names import indexable
from store.records import Record, Retention


def retention_of(event: Event) -> Retention:
    short_lived = isinstance(event, Fact | Gone | PassPlanned | StillWatching)
    return Retention.OBSERVATION if short_lived else Retention.DECISION


def numbered(events: Sequence[Event], after: int, time: datetime) -> list[Entry]:
    return [Entry(seq, time, event) for seq, event in enumerate(events, after + 1)]


def to_records(entries: Sequence[Entry], view: View, log_id: str) -> list[Record]:
    """`view` has not folded these entries yet."""
    new_shapes = {entry.event.key: entry.event for entry in entries if type(entry.event) is Shape}
    records = []
    for entry in entries:
        event, decision = entry.event, entry.decision
        about = (view.find(event.kind, event.key) or event) if isinstance(event, Gone) else event
        subjects = about.subjects()
        if isinstance(about, Pod):
            subjects += (new_shapes.get(about.shape) or view.shapes[about.shape]).subjects()
        records.append(
            Record(
                seq=entry.seq,
                time=entry.time,
                type=type(event).__name__,
                version=event.version,
                retention=retention_of(event),
                subjects=indexable(subjects),
                decision=decision,
                trace=trace_id(log_id, decision) if decision else None,
                body=encode(event),
            )
        )
    return records


def to_entry(record: Record) -> Entry:
    try:
        return Entry(record.seq, record.time, decode(record.type, record.version, record.body))
    except UnreadableEvent as error:
        raise UnreadableEvent(f"Event #{record.seq} cannot be read: {error}") from None
