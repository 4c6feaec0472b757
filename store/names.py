"""Subjects and event types are stored once, and referred to by number."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum

from store.errors import DamageError, RecordError
from store.limits import MAX_NAME_BYTES, MAX_SUBJECT_BYTES
from store.sql import Database, id_list, select

_MAX_PREFIX_DEPTH = 3
_NAMES_PER_STATEMENT = 500
_CACHE_BYTES = 16 * 2**20
_ENTRY_OVERHEAD_BYTES = 120
_SURROGATE = re.compile("[\ud800-\udfff]")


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


def find_names(db: Database, role: Role, names: Iterable[str]) -> dict[str, int]:
    """The numbers of those that the log has."""
    wanted = [name for name in names if not _SURROGATE.search(name)]
    return {name: n for chunk in _chunks(wanted) for name, n in _find(db, role, chunk)}


class NameIds:
    """Gives names their numbers. Forget it when a transaction fails or names are deleted."""

    def __init__(self) -> None:
        self._ids: defaultdict[Role, dict[str, int]] = defaultdict(dict)

    def covering(self, db: Database, role: Role, names: Iterable[str]) -> dict[str, int]:
        """A mapping that holds these names."""
        ids = self._ids[role]
        unknown = [name for name in dict.fromkeys(names) if name not in ids]
        for chunk in _chunks(unknown):
            ids.update(_find(db, role, chunk))
            if new := [name for name in chunk if name not in ids]:
                ids.update(_add(db, role, new))
        return ids

    def subjects(self) -> dict[int, str]:
        """Those that it has numbered since it last forgot."""
        return {number: name for name, number in self._ids[Role.SUBJECT].items()}

    def forget(self) -> None:
        self._ids.clear()


def _chunks(names: list[str]) -> Iterator[list[str]]:
    for start in range(0, len(names), _NAMES_PER_STATEMENT):
        yield names[start : start + _NAMES_PER_STATEMENT]


def _find(db: Database, role: Role, names: list[str]) -> list[tuple[str, int]]:
    marks = ", ".join("?" * len(names))
    sql = f"SELECT name, id FROM names WHERE role = {role:d} AND name IN ({marks})"
    return db.execute(sql, names).fetchall()


def _add(db: Database, role: Role, names: list[str]) -> Iterable[tuple[str, int]]:
    for name in names:
        if not _is_allowed(role, name):
            raise RecordError(
                f"{name[:60]!r} cannot be a {role.name.lower()}. "
                f"Use 1 to {MAX_NAME_BYTES} bytes that do not end in a slash."
            )
    return db.add_names(role, names)


class NameTexts:
    """Looks names up by number, with a cache of bounded size."""

    def __init__(self) -> None:
        self._texts: dict[int, str] = {}
        self._cached_bytes = 0

    def covering(self, db: Database, ids: Collection[int]) -> dict[int, str]:
        """A mapping that holds these ids, unless the log lacks them."""
        if self._cached_bytes > _CACHE_BYTES:
            self._texts, self._cached_bytes = {}, 0
        missing = [each for each in ids if each not in self._texts]
        if not missing:
            return self._texts
        loaded_bytes = 0
        for name_id, name in select(
            db,
            tuple[int, str],
            f"SELECT names.id, name FROM {db.dialect.ids} AS wanted CROSS JOIN names "
            "WHERE names.id = wanted.value",
            id_list(missing),
        ):
            loaded_bytes += len(name)
            if len(name) > MAX_NAME_BYTES or loaded_bytes > 2 * MAX_SUBJECT_BYTES:
                raise DamageError("its names are longer than the format allows")
            self._texts[name_id] = name
        self._cached_bytes += loaded_bytes + _ENTRY_OVERHEAD_BYTES * len(missing)
        return self._texts
