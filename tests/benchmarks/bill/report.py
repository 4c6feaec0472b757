"""The figures of a run, and their table."""

from dataclasses import dataclass
from statistics import fmean

from tests.benchmarks.bill.meter import Tally
from tests.benchmarks.measuring import row


@dataclass
class Result:
    cost: float
    bound: float
    tally: Tally
    left_waiting: int


def total(results) -> Result:
    tallies = [result.tally for result in results]
    return Result(
        sum(result.cost for result in results),
        sum(result.bound for result in results),
        Tally(
            sum(tally.evictions for tally in tallies),
            [wait for tally in tallies for wait in tally.waits],
            [wait for tally in tallies for wait in tally.replacement_waits],
        ),
        sum(result.left_waiting for result in results),
    )


def table(results, unit):
    row(f"Cost, {unit}", *(f"{each.cost:,.2f}" for each in results))
    row(f"Bound, {unit}", *(f"{each.bound:,.2f}" for each in results))
    row("Cost over the bound", *(f"{r.cost / r.bound:.3f}" if r.bound else "-" for r in results))
    row("Evictions", *(each.tally.evictions for each in results))
    row("Wait for a node, mean / worst, s", *(_waits(each.tally.waits) for each in results))
    row(
        "The same, of evicted pods' replacements",
        *(_waits(each.tally.replacement_waits) for each in results),
    )
    row("Pods left waiting", *(each.left_waiting for each in results))


def _waits(seconds):
    return f"{fmean(seconds):.1f} / {max(seconds):.1f}" if seconds else "-"
