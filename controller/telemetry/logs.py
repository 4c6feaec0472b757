"""The process's messages on standard error, as text or as JSON."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from controller.model.terminal import inert

FIELDS = ("seq", "event", "decision", "trace_id")
"""Given through `extra` by a message that stands for an event of the log."""

_cluster = ContextVar("cluster", default="")


@contextmanager
def concerning(cluster: str) -> Iterator[None]:
    """Messages name this Cluster if they come from the block, or from a task that it starts."""
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)


def level_for(verbosity: int) -> int:
    """The level of messages that show from `-v=verbosity` on."""
    return max(1, logging.INFO - verbosity)


def log_to_standard_error(logging_format: str, verbosity: int) -> None:
    """For a command's entry point: it configures the whole interpreter."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if logging_format == "json" else TextFormatter())
    # Libraries stay at warnings, since their debug output can quote requests and credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("controller").setLevel(level_for(verbosity))
    logging.captureWarnings(True)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        words = [_time(record), f"{_severity(record).upper():<7}", inert(record.getMessage())]
        words += [f"{name}={value}" for name, value in _fields(record).items()]
        lines = [" ".join(words)]
        if record.exc_info:
            # Indented, so that no line of it can pass for a message.
            lines += [f"  {inert(x)}" for x in self.formatException(record.exc_info).split("\n")]
        return "\n".join(lines)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": _time(record), "level": _severity(record), "msg": record.getMessage()}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps({**line, "logger": record.name, **_fields(record)})


def _time(record: logging.LogRecord) -> str:
    time = datetime.fromtimestamp(record.created, UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _severity(record: logging.LogRecord) -> str:
    return record.levelname.lower() if record.levelno >= logging.INFO else "debug"


def _fields(record: logging.LogRecord) -> dict[str, object]:
    given = {"cluster": _cluster.get(), **{name: getattr(record, name, None) for name in FIELDS}}
    return {name: value for name, value in given.items() if value}
