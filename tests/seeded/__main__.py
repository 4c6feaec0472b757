"""Runs a range of seeds, and counts what happened in them: `make simulate SEEDS=1-200`."""

import argparse
import gc
import math
import multiprocessing
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from tests.seeded import story
from tests.seeded.replaying import Replayer
from tests.seeded.safeguards import SAFEGUARDS, without
from tests.seeded.sweep import report, try_seed

BATCH = 100


def seeds(text):
    spans = [part.partition("-") for part in text.split(",")]
    return [seed for first, _, last in spans for seed in range(int(first), int(last or first) + 1)]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.seeded", description=__doc__)
    parser.add_argument("seeds", type=seeds, help="such as 7, 1-200 or 3,10-20")
    parser.add_argument("--story", action="store_true", help="print faults, writes and decisions")
    parser.add_argument("--digest", action="store_true", help="print a fingerprint of each run")
    parser.add_argument("--without", choices=SAFEGUARDS, help="disable a safeguard")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes share the seeds")
    arguments = parser.parse_args()
    wanted, jobs = arguments.seeds, arguments.jobs
    size = min(BATCH, math.ceil(len(wanted) / jobs))
    batches = [wanted[start : start + size] for start in range(0, len(wanted), size)]
    totals = Totals()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        for found in pool.map(partial(_sweep, arguments), batches):
            totals.add(found)
            if totals.seeds < len(wanted):
                print(f"{totals.seeds} seeds so far, {len(totals.failed)} failed", flush=True)
    totals.print()
    return 1 if totals.failed else 0


@dataclass
class Totals:
    seeds: int = 0
    failed: list = field(default_factory=list)
    tally: Counter = field(default_factory=Counter)
    longest_trace_seconds: float = 0

    def add(self, other):
        self.seeds += other.seeds
        self.failed += other.failed
        self.tally += other.tally
        self.longest_trace_seconds = max(self.longest_trace_seconds, other.longest_trace_seconds)

    def print(self):
        for name, count in sorted(self.tally.items()):
            print(f"{count:10,.0f}  {name}")
        faults = sum(count for name, count in self.tally.items() if name.startswith("fault: "))
        print(f"{faults:10,}  faults in all")
        print(f"{self.longest_trace_seconds:10,.0f}  seconds that the longest-lived trace stayed")
        each = sum(os.times()[:4]) / self.seeds
        print(f"{self.seeds} seeds, {each:.2f} s of CPU each; failed: {self.failed or 'none'}")


def _sweep(arguments, batch):
    # The modules never become garbage, and a run's objects do so all at once.
    gc.freeze()
    gc.set_threshold(200_000)
    totals = Totals()
    with Replayer(arguments.without) as replayer, without(arguments.without):
        for seed in batch:
            result = try_seed(seed, replayer)
            failed = [seed] if result.failures else []
            totals.add(Totals(1, failed, result.tally, result.longest_trace_seconds))
            _show(result, arguments)
    gc.collect()
    return totals


def _show(result, arguments):
    if arguments.story:
        print(*story.lines(result), sep="\n", flush=True)
    if arguments.digest:
        print(f"Seed {result.seed}: {result.digest}", flush=True)
    if result.failures:
        print(report(result, arguments.without), flush=True)


if __name__ == "__main__":
    sys.exit(main())
