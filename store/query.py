"""Which events a reader wants."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from store.records import Record, Retention


@dataclass(frozen=True, slots=True, kw_only=True)
class LogQuery:
    """An event must meet every condition that is set. With none, it selects the whole log."""

    after: int = 0
    through: int | None = None
    since: datetime | None = None
    until: datetime | None = None
    """Like `since` and `through`, inclusive."""
    retention: Retention | None = None
    types: Collection[str] = ()
    subjects: Collection[str] = ()
    """Any of these. One that ends in a slash, like `pod/shop/`, stands for all under it."""
    and_subjects: Collection[Collection[str]] = ()
    """Further lists like `subjects`, each of which must match too."""
    decision: int | None = None
    newest_first: bool = False
    limit: int | None = None

    @property
    def subject_lists(self) -> list[Collection[str]]:
        return [names for names in (self.subjects, *self.and_subjects) if names]


def has_subject(record: Record, wanted: Collection[str]) -> bool:
    prefixes = tuple(name for name in wanted if name.endswith("/"))
    return any(name in wanted or name.startswith(prefixes) for name in record.subjects)
