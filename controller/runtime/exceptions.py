"""Contains the errors of reports, and unpacks the exception groups that task groups raise."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


@contextmanager
def reporting(about: str) -> Iterator[None]:
    """Logs and swallows an error, so that a failed report stops no other report and no action."""
    try:
        yield
    except Exception:
        logger.exception("Reporting on %s failed", about)


def leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from leaves(inner)
    else:
        yield error
