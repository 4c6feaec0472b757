"""A finished span, as a value."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime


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
