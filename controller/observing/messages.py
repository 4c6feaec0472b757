"""Shortens and normalizes text from the cluster before it becomes part of a fact."""

import re

_MAX_LENGTH = 500
_ELLIPSIS = "..."

# What controllers and clouds change from one attempt to the next while the cause stays the same.
_NOISE = tuple(
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r" ?\(started at [^)]*\)", ""),
        (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| ?[+-]\d\d:?\d\d( UTC)?)?", "<time>"),
        (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{24,}\b", "<id>"),
        (r"(?<![\w./-])(\d+(\.\d+)?(h|ms|m|s))*\d+(\.\d+)?m?s(?![\w/-])", "<duration>"),
        (r"\b(for|after|in|since|than) (\d+h)?\d+[hm](?![\w/-])", r"\1 <duration>"),
        (r"\b\d+ (seconds|minutes|times|attempts|retries)\b", r"<n> \1"),
        (r"\b(attempts?|retry|retries)(:? #?|=)\d+", r"\1\2<n>"),
        (r"\b\d+( of \d+ completed|%)", r"<n>\1"),
        (r"(\d+\.\d+\.\d+\.\d+):\d+->", r"\1->"),
    )
)


def truncate(text: str, length: int = _MAX_LENGTH) -> str:
    return text if len(text) <= length else text[: length - len(_ELLIPSIS)] + _ELLIPSIS


def stable_message(message: str) -> str:
    """One short line that stays the same for as long as its cause does."""
    line = " ".join(message[: 4 * _MAX_LENGTH].split())
    for pattern, replacement in _NOISE if line else ():
        line = pattern.sub(replacement, line)
    return truncate(line)
