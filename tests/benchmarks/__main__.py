"""The benchmarks. `make bench` runs them, and docs/performance.md has their results."""

import argparse
import compileall
import tempfile
from pathlib import Path

from controller.cli.main import relax_collector
from tests.benchmarks import (
    accounts,
    burst,
    contest,
    devices,
    everything,
    field,
    fleet,
    laptop,
    log,
    month,
    planner,
    process,
    questions,
    scheduled_burst,
    search,
    sizes,
    takeover,
)
from tests.benchmarks.bill import command as bill
from tests.benchmarks.blueprint import NODES_PER_GROUP

BENCHMARKS = {
    "contest": lambda nodes, folder: contest.run(nodes, folder, bill.gpu_pods()),
    "busy": lambda nodes, folder: everything.run_busy(nodes, folder, bill.gpu_pods()),
    "takeover": lambda nodes, folder: takeover.run(nodes, folder, bill.gpu_pods()),
    "field": lambda nodes, folder: field.run(folder),
    "burst": lambda nodes, folder: burst.run(nodes),
    "scheduled-burst": lambda nodes, folder: scheduled_burst.run(nodes // 5, folder),
    "planner": lambda nodes, folder: planner.run(nodes),
    "search": lambda nodes, folder: search.run(nodes),
    "devices": lambda nodes, folder: devices.run(nodes // 5, folder, bill.gpu_pods()),
    "churn": process.run_churn,
    "sizes": lambda nodes, folder: sizes.run(nodes, folder, bill.gpu_pods()),
    "month": lambda nodes, folder: month.run(folder),
    "log": lambda nodes, folder: log.run(folder, events=200 * nodes),
    "questions": lambda nodes, folder: questions.run(folder, events=2000 * nodes),
    "laptop": lambda nodes, folder: laptop.run(nodes, folder, size=2**31 * nodes // 5000),
    "accounts": accounts.run,
    "fleet": lambda nodes, folder: fleet.run(nodes // 50, folder),
    "fleet-postgresql": lambda nodes, folder: fleet.run_on_postgres(nodes // 50, folder),
    "fleet-replicas": lambda nodes, folder: fleet.run_replicas(nodes // 10, folder),
}
NAMES = (*BENCHMARKS, "bill")
"""The bill runs only when it is named, since it needs traces and takes hours."""


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--nodes", type=int, default=5000, help="a multiple of 100 (default 5000)")
    parser.add_argument(
        "--keep",
        type=Path,
        help="a folder for the contest's etcd data, or the logs of laptop and bill",
    )
    bill.add_arguments(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no benchmark {min(unknown)!r}. Choose from {', '.join(NAMES)}.")
    if arguments.nodes <= 0 or arguments.nodes % NODES_PER_GROUP:
        parser.error(f"--nodes is {arguments.nodes}. Give a multiple of {NODES_PER_GROUP}.")
    relax_collector()
    # An installed package has its bytecode, and a checkout may not.
    for package in ("controller", "store"):
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            kept = arguments.keep if name in ("contest", "laptop", "bill") else None
            if name == "bill":
                bill.run(arguments, kept or Path(scratch))
            else:
                BENCHMARKS[name](arguments.nodes, kept or Path(scratch))


if __name__ == "__main__":
    main()
