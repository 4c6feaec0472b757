"""Regular expressions that users write. RE2 matches in linear time, so none can hang the loop."""

from functools import lru_cache
from typing import Any

import re2

MOST_PATTERNS = 2000
# Compiling takes time too, and a few characters such as \pL{900} can ask for megabytes.
_MAX_MEMORY_BYTES = 256 * 1024


@lru_cache(maxsize=MOST_PATTERNS)
def compiled(pattern: str) -> Any:
    """None if it is no regular expression, or too large a one."""
    options = re2.Options()
    options.log_errors = False
    options.max_mem = _MAX_MEMORY_BYTES
    try:
        return re2.compile(pattern, options)
    except (re2.error, UnicodeError):
        return None
