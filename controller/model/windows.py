"""Recurring periods of time, which begin by a cron expression in a time zone."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from controller.model.durations import format_duration, parse_duration

SHORTEST = timedelta(minutes=15)
LONGEST = timedelta(days=366)
_FORM = "write five cron fields, a duration and a time zone, like '0 22 * * 1-5 8h Europe/Berlin'."
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Window:
    cron: str
    length: timedelta
    """In elapsed time, so a change of the clocks moves the hour at which it ends."""
    time_zone: str = "UTC"

    @classmethod
    def parse(cls, text: str) -> Self:
        words = text.split()
        if len(words) not in (6, 7):
            raise ValueError(_FORM)
        window = cls(" ".join(words[:5]), parse_duration(words[5]), *words[6:])
        if not SHORTEST <= window.length <= LONGEST:
            shortest, longest = map(format_duration, (SHORTEST, LONGEST))
            raise ValueError(f"{words[5]} is no length for a window. Use {shortest} to {longest}.")
        try:
            begins = window.next_start(_ANY_TIME)
        except CronSimError as error:
            raise ValueError(f"{str(error).lower()} in {window.cron!r}: {_FORM}") from None
        except (KeyError, ValueError, OSError):
            zone = window.time_zone
            raise ValueError(f"{zone!r} is no time zone. Use a name like Europe/Berlin.") from None
        if begins is None:
            raise ValueError(f"no day matches {window.cron!r}. Correct its day or its month.")
        return window

    def __str__(self) -> str:
        return f"{self.cron} {format_duration(self.length)} {self.time_zone}"

    def next_start(self, after: datetime) -> datetime | None:
        starts = CronSim(self.cron, after.astimezone(ZoneInfo(self.time_zone)))
        # In the hour that autumn repeats, the wall clock can give a start that is already past.
        return next((utc for start in starts if (utc := start.astimezone(UTC)) > after), None)

    def end(self, at: datetime) -> datetime | None:
        """Of a period that includes this time, if there is one."""
        start = self.next_start(at - self.length)
        return start + self.length if start and start <= at else None
