"""Looks inside the exception groups that task groups raise, and keeps a report's from spreading."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


@contextmanager
def reporting(about: str) -> Iterator[None]:
    """An error in a report costs that report: neither another one, nor the action it tells of."""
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
