"""Subjects and event types are stored once, and referred to by number."""

import sqlite3
from collections.abc import Collection
from enum import IntEnum

from store.database import id_list, number, select
from store.errors import DamageError, RecordError
from store.limits import MAX_NAME_BYTES, MAX_SUBJECT_BYTES

_MAX_PREFIX_DEPTH = 3
_CACHE_BYTES = 16 * 2**20
_ENTRY_OVERHEAD_BYTES = 120


class Role(IntEnum):
    SUBJECT = 0
    PREFIX = 1
    TYPE = 2


def prefixes(subject: str) -> list[str]:
    """`pod/` and `pod/shop/` for `pod/shop/web-1`. Deeper ones are not indexed."""
    parts = subject.split("/", _MAX_PREFIX_DEPTH)
    return ["/".join(parts[:depth]) + "/" for depth in range(1, len(parts))]


def indexable(subjects: tuple[str, ...]) -> tuple[str, ...]:
    """Without those that a log refuses, for a caller whose names come from someone else."""
    return tuple([subject for subject in subjects if _is_allowed(Role.SUBJECT, subject)])


def _is_allowed(role: Role, name: str) -> bool:
    is_a_prefix = role is Role.SUBJECT and name.endswith("/")
    return 0 < len(name.encode()) <= MAX_NAME_BYTES and not is_a_prefix


def find_name(db: sqlite3.Connection, role: Role, name: str) -> int | None:
    try:
        return number(db, "SELECT id FROM names WHERE role = ? AND name = ?", role, name)
    except UnicodeEncodeError:
        return None


class NameIds:
    """Gives names their numbers. Forget it when a transaction fails or names are deleted."""

    def __init__(self) -> None:
        self._ids: dict[tuple[Role, str], int] = {}

    def id_of(self, db: sqlite3.Connection, role: Role, name: str) -> int:
        found = self._ids.get((role, name))
        if found is None:
            found = self._ids[role, name] = find_name(db, role, name) or _add(db, role, name)
        return found

    def forget(self) -> None:
        self._ids.clear()


def _add(db: sqlite3.Connection, role: Role, name: str) -> int:
    if not _is_allowed(role, name):
        raise RecordError(
            f"{name[:60]!r} cannot be a {role.name.lower()}. "
            f"Use 1 to {MAX_NAME_BYTES} bytes that do not end in a slash."
        )
    return db.execute("INSERT INTO names (role, name) VALUES (?, ?)", (role, name)).lastrowid or 0


class NameTexts:
    """Looks names up by number, with a cache of bounded size."""

    def __init__(self) -> None:
        self._texts: dict[int, str] = {}
        self._cached_bytes = 0

    def covering(self, db: sqlite3.Connection, ids: Collection[int]) -> dict[int, str]:
        """A mapping that holds these ids, unless the log lacks them."""
        if self._cached_bytes > _CACHE_BYTES:
            self._texts, self._cached_bytes = {}, 0
        missing = [each for each in ids if each not in self._texts]
        loaded_bytes = 0
        for name_id, name in select(
            db,
            tuple[int, str],
            "SELECT names.id, name FROM json_each(?) CROSS JOIN names ON names.id = value",
            id_list(missing),
        ):
            loaded_bytes += len(name)
            if len(name) > MAX_NAME_BYTES or loaded_bytes > 2 * MAX_SUBJECT_BYTES:
                raise DamageError("its names are longer than the format allows")
            self._texts[name_id] = name
        self._cached_bytes += loaded_bytes + _ENTRY_OVERHEAD_BYTES * len(missing)
        return self._texts
