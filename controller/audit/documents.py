"""The JSON that several commands share. Fields may be added here, never renamed or removed."""

from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from controller.model.codec import to_json
from controller.model.event import Entry, Event
from controller.model.reason import Reason

Document = dict[str, Any]


def time_document(time: datetime | None) -> str | None:
    return f"{time:%Y-%m-%dT%H:%M:%S.%fZ}" if time else None


def event_document(event: Event) -> Document:
    return {
        "kind": event.history_kind,
        "type": type(event).__name__,
        "subjects": list(event.subjects()),
        "summary": event.describe(),
        "data": to_json(event),
    }


def entry_document(entry: Entry) -> Document:
    return {
        "seq": entry.seq,
        "time": time_document(entry.time),
        "decision": entry.decision,
        **event_document(entry.event),
    }


def reason_document(reason: Reason) -> Document:
    return {
        "code": reason.code,
        "summary": reason.explain(),
        "remedy": reason.remedy(),
        "data": TypeAdapter(Reason).dump_python(reason, mode="json"),
    }
