"""A seed from start to finish: its run, and the replay of every log that it left."""

import logging
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from controller.reporting import problem_reporter, status_config_map
from tests.seeded.run import run_seed
from tests.simulator import server

MEMORY = Path("/dev/shm")
REPORT_SECONDS = 300


def try_seed(seed, replayer):
    with tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None) as folder:
        with _tracebacks() as swallowed, _slow_reports():
            result = run_seed(seed, Path(folder))
        result.failures += swallowed
        for log, head in result.logs:
            problems, counts = replayer.check(log, head)
            result.failures += [f"invariant 8: {problem}" for problem in problems]
            result.tally.update(counts)
    return result


def report(result, without=None):
    options = f'"--story --without {without}"' if without else "--story"
    return (
        f"Seed {result.seed} failed: {result.failures[0]}\n"
        f"  Repeat it with: make simulate SEEDS={result.seed} ARGS={options}"
    )


@contextmanager
def _slow_reports():
    """At their own pace, the status and the list of problems take a third of a run's CPU time.

    Bookmarks come as seldom as a real server sends them.
    """
    with (
        patch.object(server, "BOOKMARK_SECONDS", 60),
        patch.object(status_config_map, "INTERVAL_SECONDS", REPORT_SECONDS),
        patch.object(problem_reporter, "INTERVAL_SECONDS", REPORT_SECONDS),
    ):
        yield


@contextmanager
def _tracebacks():
    """The controller warns of every fault that it meets. An error that it outlives is its own."""
    found, handler = [], logging.Handler()
    handler.emit = lambda record: record.exc_info and found.append(handler.format(record))
    logging.root.addHandler(handler)
    logging.disable(logging.WARNING)
    try:
        yield found
    finally:
        logging.disable(logging.NOTSET)
        logging.root.removeHandler(handler)
