"""What a search for cheaper nodes costs, in CPU time, beside a scan of the same state."""

from controller.model.events.lifecycle import Scope
from controller.model.events.replacement import ReplacementDecided, SavingsEstimated
from tests.benchmarks.blueprint import Blueprint
from tests.benchmarks.folding import Folded
from tests.benchmarks.measuring import heading, row
from tests.benchmarks.planner import scan


def search(cluster: Folded):
    decisions, slices, cursor = [], [], None
    while cursor != 0:
        result, seconds = cluster.plan(Scope.SEARCH, cursor or 0)
        decisions += result.decisions
        slices.append(seconds)
        cursor = result.next_cursor
    return decisions, slices


def run(nodes):
    heading(f"A whole search with --consolidate, {nodes:,} nodes")
    row("", "search, s", "longest slice", "over a scan", "saving found", "replacements")
    for title, design in {
        "Nodes 97% used": Blueprint(nodes, load=0.97),
        "Nodes 70% used": Blueprint(nodes, load=0.7),
        "The same, half with spread or anti-affinity": Blueprint(nodes, load=0.7, rules=True),
    }.items():
        cluster = Folded(design.objects(), consolidate=True, consolidation_cooldown="0s")
        scanning = sum(scan(cluster))
        decisions, slices = search(cluster)
        estimates = [each for each in decisions if isinstance(each, SavingsEstimated)]
        saving = sum(e.saving for e in estimates) / (sum(e.cost for e in estimates) or 1)
        figures = (f"{each:.2f}" for each in (sum(slices), max(slices), sum(slices) / scanning))
        replacements = sum(isinstance(each, ReplacementDecided) for each in decisions)
        row(title, *figures, f"{saving:.0%}", replacements)
