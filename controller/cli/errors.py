"""Expected failures, which `capstan` prints as one line."""

import re

# A URL that was typed in the wrong place is quoted back as an argument, a name or a time.
_PASSWORD = (
    r"(?i)(postgres[\w+]*:/+[^/\s:]*:)\S*(?=@)"
    r"|(password\s*=\s*)(?:\\?'(?!\.?(?:\s|$))[^']*'|[^\s']*)"
)


class CommandError(Exception):
    """The command could not do its job. Exit code 1."""


class UsageError(Exception):
    """The command line is wrong. Exit code 2."""


def without_passwords(message: str) -> str:
    return re.sub(_PASSWORD, r"\1\2***", message)


def masked(value: str) -> str:
    """A value to quote back, without the parts of a URL that can hold credentials."""
    return re.sub(r"\?.*", "?***", re.sub(r"(^\w+://|^).*@", r"\1***@", value, flags=re.S))[:200]
