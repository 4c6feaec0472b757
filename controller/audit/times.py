"""Times as a person types them."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta

from controller.model.durations import parse_duration

FORMS = "2h or 3d (ago), 2026-03-01, 14:30, '2026-03-01 14:30' or 2026-03-01T14:30:00+01:00"

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_ZONE_NAME = re.compile(r"\s*(UTC|GMT|z)$", re.IGNORECASE)
_SPACE_BEFORE_OFFSET = re.compile(r"\s+(?=[+-][0-9:]+$)")


@dataclass(frozen=True, slots=True)
class Reading:
    time: datetime
    lacked: str = ""
    """What the text left open and had to be assumed."""


@dataclass(frozen=True, slots=True)
class Calendar:
    """What a time is relative to: the present, and the first and last events of the log."""

    now: datetime
    first: datetime
    last: datetime

    def read(self, text: str, *, as_end: bool = False, before: datetime | None = None) -> Reading:
        """Raises ValueError. `as_end` includes all of the day, or the second, that is named.

        A time of day is the last such time up to `before`, if that is given.
        """
        text = text.strip()
        try:
            if (back := _duration(text)) is not None:
                return Reading(self.now - back)
            reading = self._absolute(text, before)
            if not as_end or reading.time.microsecond:
                return reading
            unit = timedelta(days=1) if _DATE.fullmatch(text) else timedelta(seconds=1)
            return replace(reading, time=reading.time + (unit - timedelta.resolution))
        except OverflowError:
            raise ValueError(f"{text} is out of range") from None

    def _absolute(self, text: str, before: datetime | None) -> Reading:
        text = _SPACE_BEFORE_OFFSET.sub("", _ZONE_NAME.sub("+00:00", text))
        if re.match(r"[0-9]{1,2}:", text):
            clock = time.fromisoformat(re.sub(r"^([0-9]:)", r"0\1", text))
            return self._time_of_day(clock, before)
        found = datetime.fromisoformat(text)
        if found.tzinfo:
            return Reading(found.astimezone(UTC))
        return Reading(found.replace(tzinfo=UTC), "zone")

    def _time_of_day(self, clock: time, before: datetime | None) -> Reading:
        """On the last day of the log, or the day before if the log covers it only then."""
        zone = clock.tzinfo or UTC
        is_live = timedelta(0) <= self.now - self.last < timedelta(days=1)
        end = before or (self.now if is_live else self.last)
        found = datetime.combine(end.astimezone(zone).date(), clock, zone).astimezone(UTC)
        if found > end and (before or found - timedelta(days=1) >= self.first):
            found -= timedelta(days=1)
        return Reading(found, "date" if clock.tzinfo else "date or zone")


def _duration(text: str) -> timedelta | None:
    if text == "now":
        return timedelta(0)
    found = re.fullmatch(r"-?(?:([0-9]+)d)?([0-9][0-9.hms]*[hms])?", text)
    if found is None or not any(found.groups()):
        return None
    return timedelta(days=int(found[1] or 0)) + parse_duration(found[2] or "0")
