"""Times as a person types them."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from functools import partial
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

from controller.model.durations import parse_duration

FORMS = "2h or 3d (ago), 2026-03-01, 14:30, '2026-03-01 14:30' or 2026-03-01T14:30:00+01:00"

# dateutil takes the offset in "2026-01-05 -08:00" for a time, and reverses that in "UTC+2".
_OFFSET = re.compile(
    r"(.*(?:\s|UTC|GMT|[:T][0-9.]+))([+-])([0-9]{1,2}):?([0-9]{2})?(?: [A-Z]{3,5})?", re.IGNORECASE
)
_ZONE_NAME = re.compile(r"(?i:\b(?:UTC|GMT)\b|(?<=[0-9 ])Z$)|\b([A-Za-z]+(?:/[A-Za-z_-]+)+)$")
# What a text leaves out is taken from the default, so it differs between these two.
_DEFAULTS = (datetime(2000, 1, 1, 0, tzinfo=UTC), datetime(2004, 3, 2, 1, tzinfo=UTC))


class UnclearTime(ValueError):
    """It looks like a time, but could mean several. The message says what to write."""


@dataclass(frozen=True, slots=True)
class ParsedTime:
    time: datetime
    lacked: str = ""
    """What the text left open and had to be assumed."""


@dataclass(frozen=True, slots=True)
class TimeParser:
    """Reads times relative to the present, and to the first and last events of the log."""

    now: datetime
    first: datetime
    last: datetime

    def read(
        self, text: str, *, as_end: bool = False, before: datetime | None = None
    ) -> ParsedTime:
        """Raises ValueError. `as_end` includes all of the day, or the second, that is named.

        A time of day is the last such time up to `before`, if that is given.
        """
        text = text.strip()
        try:
            if (back := _duration(text)) is not None:
                return ParsedTime(self.now - back)
            parsed, unit = self._absolute(text, before)
            if not as_end or parsed.time.microsecond:
                return parsed
            return replace(parsed, time=parsed.time + (unit - timedelta.resolution))
        except OverflowError:
            raise ValueError(f"{text} is out of range") from None

    def _absolute(self, text: str, before: datetime | None) -> tuple[ParsedTime, timedelta]:
        """Also how long the day, or the second, lasts that the text names."""
        text, zone = _without_zone(text)
        found, other = (_parse(text, default) for default in _DEFAULTS)
        has_time, unit = found.hour == other.hour, timedelta(seconds=1)
        if has_time and [found.date(), other.date()] == [day.date() for day in _DEFAULTS]:
            return self._time_of_day(found.time().replace(tzinfo=zone), before), unit
        if found.date() != other.date():
            raise ValueError(f"{text} lacks a part of its date")
        start = found.replace(tzinfo=zone or UTC)
        if not has_time:
            unit = (start + timedelta(days=1)).astimezone(UTC) - start.astimezone(UTC)
        return ParsedTime(start.astimezone(UTC), "" if zone else "zone"), unit

    def _time_of_day(self, clock: time, before: datetime | None) -> ParsedTime:
        """On the last day of the log, or the day before if the log covers it only then."""
        zone = clock.tzinfo or UTC
        is_live = timedelta(0) <= self.now - self.last < timedelta(days=1)
        end = before or (self.now if is_live else self.last)
        found = datetime.combine(end.astimezone(zone).date(), clock, zone).astimezone(UTC)
        if found > end and (before or found - timedelta(days=1) >= self.first):
            found -= timedelta(days=1)
        return ParsedTime(found, "date" if clock.tzinfo else "date or zone")


def _without_zone(text: str) -> tuple[str, tzinfo | None]:
    if found := _OFFSET.fullmatch(text):
        offset = timedelta(hours=int(found[3]), minutes=int(found[4] or 0))
        rest = re.sub("(?i)(UTC|GMT)$", "", found[1])
        return rest, timezone(-offset if found[2] == "-" else offset)
    if found := _ZONE_NAME.search(text):
        try:
            return _ZONE_NAME.sub("", text, count=1), ZoneInfo(found[1]) if found[1] else UTC
        except (ZoneInfoNotFoundError, OSError):
            raise UnclearTime(f"{found[1]} is no zone. Write one like Europe/Berlin.") from None
    return text, None


def _parse(text: str, default: datetime) -> datetime:
    read = partial(parser.parse, text, default=default, tzinfos=_refuse_zone)
    found: datetime = read()
    if not re.match("[0-9]{4}", text) and read(dayfirst=True) != found:
        raise UnclearTime("day and month could be either way round. Write it like 2026-03-01.")
    return found


def _refuse_zone(name: str | None, offset: int | None) -> None:
    if name or offset is not None:
        raise UnclearTime(
            f"the zone {name or 'in it'} is unclear. End with UTC, +01:00 or Europe/Berlin."
        )


def _duration(text: str) -> timedelta | None:
    if text == "now":
        return timedelta(0)
    found = re.fullmatch(r"-?(?:([0-9]+)d)?([0-9][0-9.hms]*[hms])?", text)
    if found is None or not any(found.groups()):
        return None
    return timedelta(days=int(found[1] or 0)) + parse_duration(found[2] or "0")
