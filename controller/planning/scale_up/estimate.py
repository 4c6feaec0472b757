"""What one group's new nodes would hold, by arithmetic, when a trial in the sandbox costs too much.

It is first fit, as in the sandbox, and exact for pods that ask only for resources. Of the rules
between pods it knows those that keep a workload's own pods on separate nodes. The result only
ranks the groups: the winner's nodes are filled in the sandbox, under every rule.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from operator import ge

from controller.model.facts.pods import Shape
from controller.model.facts.selectors import Amounts, PodTerm
from controller.model.names import HOSTNAME_LABEL

Vector = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Estimate:
    nodes: int
    pods: Counter[str]
    """By shape."""


@dataclass(slots=True)
class _Run:
    """Neighbouring nodes that have the same room left, so that they are filled in one step."""

    nodes: int
    free: Vector


def estimate(free: Amounts, most_nodes: int, wanted: Sequence[tuple[Shape, int]]) -> Estimate:
    """`free` is the room on an empty node, and `wanted` holds shapes with their numbers of pods."""
    resources = sorted({name for shape, _ in wanted for name in shape.requests})
    empty = tuple(max(0, free.get(name, 0)) for name in resources)
    runs, placed = [_Run(most_nodes, empty)], Counter[str]()
    for shape, count in wanted:
        needs = tuple(shape.requests.get(name, 0) for name in resources)
        placed[shape.key] += _place(runs, needs, count, _most_on_one_node(shape, count))
    return Estimate(sum(run.nodes for run in runs if run.free != empty), +placed)


def _place(runs: list[_Run], needs: Vector, count: int, most_per_node: int) -> int:
    left = count
    for index, run in enumerate(runs):
        if not all(map(ge, run.free, needs)):
            continue
        room = (have // need for have, need in zip(run.free, needs, strict=True) if need)
        each = min([most_per_node, *room])
        full, rest = divmod(left, each)
        if full >= run.nodes:
            run.free, left = _less(run.free, needs, each), left - each * run.nodes
            continue
        parts = (
            _Run(full, _less(run.free, needs, each)),
            _Run(min(rest, 1), _less(run.free, needs, rest)),
            _Run(run.nodes - full - min(rest, 1), run.free),
        )
        runs[index : index + 1] = [part for part in parts if part.nodes]
        return count
    return count - left


def _less(free: Vector, needs: Vector, pods: int) -> Vector:
    return tuple([have - need * pods for have, need in zip(free, needs, strict=True)])


def _most_on_one_node(shape: Shape, count: int) -> int:
    def parts_siblings(term: PodTerm) -> bool:
        by_node = term.topology_key == HOSTNAME_LABEL
        return bool(by_node and term.selector and term.selector.matches(shape.labels))

    return 1 if shape.host_ports or any(map(parts_siblings, shape.anti_affinity)) else count
