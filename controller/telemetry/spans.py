"""A finished span, as a value."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime


def trace_id(log_id: str, decision: int) -> str:
    """Derived from the log, so that a decision keeps its trace across restarts."""
    return hashlib.blake2b(f"{log_id}/{decision}".encode(), digest_size=16).hexdigest()


@dataclass(frozen=True, slots=True)
class Span:
    trace_id: str
    """In hexadecimal."""
    name: str
    start: datetime
    end: datetime
    attributes: Mapping[str, str | int | tuple[str, ...]]
    error: str = ""
    is_root: bool = False
    """Every other span of the trace is a child of its root, which may be sent much later."""
