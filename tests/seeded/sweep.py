"""A seed from start to finish: its run, and the replay of every log that it left."""

import logging
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.seeded.run import run_seed

MEMORY = Path("/dev/shm")


def try_seed(seed, replayer):
    with tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None) as folder:
        with _unlogged():
            result = run_seed(seed, Path(folder))
        for log in filter(Path.exists, result.logs):
            problems, counts = replayer.check(log)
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
def _unlogged():
    """The controller warns of every fault that it meets."""
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
