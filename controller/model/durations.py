"""Durations in Go's syntax, such as `1h30m` and `1.5s`."""

import re
from datetime import timedelta
from fractions import Fraction

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"
_TERM = re.compile(f"({_NUMBER})({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(f"[+-]?(?:0|(?:{_TERM.pattern})+)")
_MAX_LENGTH = 100


class DurationError(ValueError):
    """Text that is not a duration. The message holds the value and the remedy."""

    def __init__(self, value: str, remedy: str) -> None:
        shown = value if len(value) <= 40 else value[:40] + "..."
        super().__init__(f"{shown!r} is not a duration. {remedy}")
        self.remedy = remedy


def parse_duration(text: str) -> timedelta:
    """Parse a Go duration, down to microseconds. Spaces around it are ignored."""
    stripped = text.strip()
    if len(stripped) > _MAX_LENGTH:
        raise DurationError(text, f"Use at most {_MAX_LENGTH} characters.")
    if not _DURATION.fullmatch(stripped):
        raise DurationError(text, _remedy(stripped))
    nanoseconds = sum(
        int(Fraction(number) * _NANOSECONDS[unit]) for number, unit in _TERM.findall(stripped)
    )
    negative = stripped.startswith("-")
    if nanoseconds > (2**63 if negative else 2**63 - 1):
        raise DurationError(text, "Use at most 2562047h, which is 292 years.")
    magnitude = timedelta(microseconds=nanoseconds // 1000)
    return -magnitude if negative else magnitude


def _remedy(text: str) -> str:
    if re.fullmatch(_NUMBER, text):
        return f"Add a unit, as in {text}s or {text}m."
    if days := re.fullmatch(r"([0-9]+) ?d(?:ays?)?", text):
        return f"Hours are the largest unit: write {int(days[1]) * 24}h."
    return "Write numbers with the units h, m, s or ms and no spaces, like 10m or 1h30m."


def format_duration(duration: timedelta) -> str:
    """The duration in Go's syntax, without units that are zero: `1h30m`, `1.5s`, `250ms`."""
    if duration < timedelta(0):
        return "-" + format_duration(-duration)
    micros = duration // timedelta(microseconds=1)
    if micros == 0:
        return "0s"
    if micros < 10**6:
        return _decimal(micros, places=3) + "ms"
    minutes, micros = divmod(micros, 60 * 10**6)
    hours, minutes = divmod(minutes, 60)
    terms = ((str(hours), "h"), (str(minutes), "m"), (_decimal(micros, places=6), "s"))
    return "".join(number + unit for number, unit in terms if number != "0")


def _decimal(value: int, places: int) -> str:
    whole, fraction = divmod(value, 10**places)
    return f"{whole}.{fraction:0{places}}".rstrip("0").removesuffix(".")
