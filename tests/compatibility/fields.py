"""The fields of everything that a log or a checkpoint can hold."""

from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from typing import get_args

from controller.model.codec import EVENT_TYPES
from controller.model.reason import Reason
from controller.model.settings import Settings
from controller.state.state import Ledger


def stored_names():
    """By type, the names that it accepts, and those of them that it cannot do without."""
    reasons = [each for each in Reason.by_code.values() if each.__module__.startswith("controller")]
    found, todo = {}, [*EVENT_TYPES.values(), *reasons, Ledger]
    while todo:
        kind = todo.pop()
        todo += get_args(kind)
        if not isinstance(kind, type) or (name := kind.__name__) in found:
            continue
        if is_dataclass(kind):
            needed = [f.name for f in fields(kind) if f.default is f.default_factory is MISSING]
            found[name] = {f.name for f in fields(kind)}, set(needed)
            todo += [f.type for f in fields(kind)]
        elif issubclass(kind, Enum):
            found[name] = {str(member.value) for member in kind}, set()
        elif kind is Settings:
            found[name] = set(Settings.model_fields), set()
            todo += [field.annotation for field in Settings.model_fields.values()]
    return found
