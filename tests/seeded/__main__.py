"""Runs a range of seeds, and counts what happened in them: `make simulate SEEDS=1-200`."""

import argparse
import gc
import os
import sys
from collections import Counter

from tests.seeded import story
from tests.seeded.replaying import Replayer
from tests.seeded.safeguards import SAFEGUARDS, without
from tests.seeded.sweep import report, try_seed

PROGRESS_EVERY = 250


def seeds(text):
    spans = [part.partition("-") for part in text.split(",")]
    return [seed for first, _, last in spans for seed in range(int(first), int(last or first) + 1)]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.seeded", description=__doc__)
    parser.add_argument("seeds", type=seeds, help="such as 7, 1-200 or 3,10-20")
    parser.add_argument("--story", action="store_true", help="print faults, writes and decisions")
    parser.add_argument("--digest", action="store_true", help="print a fingerprint of each run")
    parser.add_argument("--without", choices=SAFEGUARDS, help="disable a safeguard")
    arguments = parser.parse_args()
    # The modules never become garbage, and a run's objects do so all at once.
    gc.freeze()
    gc.set_threshold(200_000)
    tally, failed, longest = Counter(), [], 0
    with Replayer() as replayer, without(arguments.without):
        for count, seed in enumerate(arguments.seeds, 1):
            result = try_seed(seed, replayer)
            tally += result.tally
            longest = max(longest, result.longest_trace_seconds)
            failed += [seed] if result.failures else []
            _show(result, arguments)
            if count % PROGRESS_EVERY == 0:
                print(f"{count} seeds so far, {len(failed)} failed", flush=True)
    for name, count in sorted(tally.items()):
        print(f"{count:10,.0f}  {name}")
    print(f"{longest:10,.0f}  seconds that the longest-lived trace stayed")
    cpu_seconds = sum(os.times()[:4]) / len(arguments.seeds)
    print(
        f"{len(arguments.seeds)} seeds, {cpu_seconds:.2f} s of CPU each; failed: {failed or 'none'}"
    )
    return 1 if failed else 0


def _show(result, arguments):
    if arguments.story:
        print(*story.lines(result), sep="\n")
    if arguments.digest:
        print(f"Seed {result.seed}: {result.digest}")
    if result.failures:
        print(report(result, arguments.without), flush=True)


if __name__ == "__main__":
    sys.exit(main())
