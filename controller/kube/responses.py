"""Decodes what an API server sends, so that a bad answer is an `ApiError` like any other."""

from typing import TypeVar

import msgspec

from controller.kube.api import Unreachable

T = TypeVar("T")


class RawEvent(msgspec.Struct, gc=False):
    """One line of a watch."""

    type: str
    object: msgspec.Raw


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: float | None = None


class ErrorStatus(msgspec.Struct):
    """The object of an ERROR event."""

    code: int = 500
    message: str = ""
    details: _Details | None = None


def decode(
    data: bytes | msgspec.Raw, struct: type[T], failure: type[Unreachable] = Unreachable
) -> T:
    try:
        return msgspec.json.decode(data, type=struct)
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise failure(f"the answer is not what an API server sends: {error}") from None
