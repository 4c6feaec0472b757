"""Decodes what an API server sends, so that a bad answer is an `ApiError` like any other."""

from typing import TypeVar

import msgspec

from controller.kube.api import Unreachable, status_error

T = TypeVar("T")


class Garbled(Unreachable):
    """Asking for the same page or stretch of history would bring the same bytes again."""


class RawEvent(msgspec.Struct, gc=False):
    """One line of a watch."""

    type: str
    object: msgspec.Raw


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: float | None = None


class _ErrorStatus(msgspec.Struct):
    """The object of an ERROR event."""

    code: int = 500
    message: str = ""
    details: _Details | None = None


def decode(data: bytes | msgspec.Raw, struct: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=struct)
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise Garbled(f"the answer is not what an API server sends: {error}") from None


def decode_event(line: bytes) -> RawEvent:
    """An ERROR event is raised, as the same status would be in answer to a request."""
    event = decode(line, RawEvent)
    if event.type == "ERROR":
        status = decode(event.object, _ErrorStatus)
        wait = status.details.retry_after_seconds if status.details else None
        raise status_error(status.code, status.message, wait)
    return event
