"""Invariant 8: another process, with another hash seed, replays each log to the same decisions."""

import gc
import json
import os
import subprocess
import sys
from pathlib import Path

from controller.audit.errors import AuditError
from controller.audit.replay import replay
from controller.audit.states import SeqRange
from store.errors import StoreError
from store.reader import LogReader
from tests.seeded.safeguards import without

ROOT = Path(__file__).parents[2]


def another_hash_seed():
    return os.environ | {"PYTHONHASHSEED": "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"}


class Replayer:
    """One process serves every log, since starting one costs more than a seed does."""

    def __init__(self, missing_safeguard=None):
        """A log that was written without a safeguard replays only without it."""
        self._missing_safeguard = missing_safeguard

    def __enter__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, self._missing_safeguard or ""],
            cwd=ROOT,
            env=another_hash_seed(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self

    def __exit__(self, *exception):
        self._process.__exit__(*exception)

    def check(self, path, head):
        """Returns what is wrong with the log, and counts of what was replayed."""
        print(head, path, file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def _check(path, head):
    with LogReader(path) as log:
        damage = log.verify().problem
        missing = head - log.head.seq
        starts = [0, *(checkpoint.seq for checkpoint in log.checkpoints())]
        replays = [replay(log, SeqRange(start, log.head.seq)) for start in starts]
    problems = [damage.message] if damage else []
    problems += [f"{missing} committed events are missing"] if missing > 0 else []
    problems += [f"from #{r.span.after}: {r.divergence}" for r in replays if r.divergence]
    counts = {
        "logs replayed": 1,
        "replays from a checkpoint": len(starts) - 1,
        "decisions replayed": replays[0].decisions,
    }
    return problems, counts


def _serve():
    gc.freeze()
    gc.set_threshold(200_000)
    for line in sys.stdin:
        head, _, path = line.rstrip("\n").partition(" ")
        try:
            answer = _check(Path(path), int(head))
        except (AuditError, StoreError) as error:
            answer = [str(error)], {}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    with without(sys.argv[1]):
        _serve()
