"""Events to the bytes of the log and back."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields
from functools import cache
from importlib import import_module
from operator import attrgetter
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

import msgspec
from pydantic import TypeAdapter, ValidationError

from controller.model import events, facts, reasons
from controller.model.event import Event, Fact, Gone
from controller.model.facts.pods import Pod
from controller.model.upgrades import upgrade_event
from controller.model.validation import validated

_MOST_MISTAKES_READ = 1000


class UnreadableEvent(ValueError):
    pass


def _modules(*packages: ModuleType) -> Iterator[ModuleType]:
    for package in packages:
        for found in iter_modules(package.__path__):
            yield import_module(f"{package.__name__}.{found.name}")


# Importing the reasons registers them. A log can name only the classes found here.
EVENT_TYPES: Mapping[str, type[Event]] = {"Gone": Gone} | {
    name: value
    for module in _modules(facts, events, reasons)
    for name, value in vars(module).items()
    if isinstance(value, type) and issubclass(value, Event) and value.__module__ == module.__name__
}


@cache
def _adapter(type_name: str) -> TypeAdapter[Event]:
    return TypeAdapter(EVENT_TYPES[type_name])


# Pods are most of a log, and this encodes one in a quarter of pydantic's time.
_TersePod = msgspec.defstruct(
    "Pod",
    [(f.name, Any) if f.default is MISSING else (f.name, Any, f.default) for f in fields(Pod)],
    omit_defaults=True,
    gc=False,
)
_fields_of_pod = attrgetter(*_TersePod.__struct_fields__)


def encode(event: Event) -> bytes:
    if type(event) is Pod:
        return msgspec.json.encode(_TersePod(*_fields_of_pod(event)))
    # Facts are nearly all of a log, and most of their fields have the default value.
    terse = isinstance(event, Fact)
    return _adapter(type(event).__name__).dump_json(event, exclude_defaults=terse)


def to_json(event: Event) -> dict[str, Any]:
    """Every field, defaults included, as plain values."""
    dumped: dict[str, Any] = _adapter(type(event).__name__).dump_python(event, mode="json")
    return dumped


def decode(type_name: str, version: int, body: bytes) -> Event:
    known = EVENT_TYPES.get(type_name)
    if known is None or version > known.version:
        raise UnreadableEvent(
            f"event type {type_name[:80]!r} version {version} is unknown to this release. "
            "Use the release that wrote the log, or a newer one."
        )
    try:
        for old in range(version, known.version):
            body = upgrade_event(type_name, old, body)
        event: Event = validated(_adapter(type_name), body)
    except ValidationError as error:
        if (count := error.error_count()) > _MOST_MISTAKES_READ:
            raise UnreadableEvent(f"a {type_name} event has {count} malformed fields") from None
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"]))[:80]
        raise UnreadableEvent(
            f"a {type_name} event is malformed: {where}: {first['msg'][:200]}"
        ) from None
    except (KeyError, ValueError, RecursionError):
        raise UnreadableEvent(f"a {type_name} event of version {version} is malformed") from None
    return event
