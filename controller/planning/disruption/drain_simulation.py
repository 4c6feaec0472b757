"""Whether a drain would end, found by taking its steps.

Until the drain ends its node is there, cordoned: a domain for spread, and the home of the pods that
are yet to be evicted. A replacement that has a place only once the node is gone waits until then.
That is harmless, unless a budget holds the next eviction until it runs.
"""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import groupby

from controller.model.facts.machines import Machine
from controller.model.facts.pods import Pod, Shape
from controller.model.reasons.disruption import DrainWouldStall
from controller.model.reasons.pod_blockers import ComesBack, PodBlocks
from controller.planning.disruption.blockers.pods import PodBlockers, Treatment, treatments_on
from controller.planning.disruption.drain_rules import tolerates_cordon, while_drained
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.scheduling.sandbox import Sandbox

FindNode = Callable[[Pod], str | None]
"""Gives the node on which a pod's replacement could run now."""
_NO_BUDGET = ""


class DrainSimulation:
    def __init__(self, snapshot: ClusterSnapshot, sandbox: Sandbox) -> None:
        self._snapshot = snapshot
        self._sandbox = sandbox

    def blocker(self, name: str, find_node: FindNode) -> DrainWouldStall | PodBlocks | None:
        """Leaves the sandbox as it was."""
        snapshot, sandbox = self._snapshot, self._sandbox
        if not (machine := snapshot.membership[name][1].machine):
            return None
        treated = treatments_on(snapshot, machine, name)
        queue = [(pod, how) for pod, how in treated if how.drained and not pod.deleting]
        charges = [budget for pod, how in queue for budget in how.charges(pod)]
        # No drain begins under a budget that allows nothing, so by then it allows one or more.
        allowed = {budget.key: max(budget.allowed, 1) for budget in charges}
        counts = Counter(budget.key for budget in charges)
        tolerant = self._tolerant_pods(machine) if queue else []
        if not tolerant and all(counts[key] <= allowed[key] for key in counts):
            return None
        mark = sandbox.mark()
        sandbox.replace_node(while_drained(snapshot.view.nodes[name], snapshot.settings))
        found = _take_steps(sandbox, queue, allowed, find_node) or self._would_land(tolerant, name)
        sandbox.rollback(mark)
        return found

    def _tolerant_pods(self, machine: Machine) -> list[Pod]:
        treated = self._snapshot.memo(PodBlockers.of).treatments(machine, self._pending)
        return [pod for pod, how in treated if how.ignores_cordon]

    def _would_land(self, tolerant: list[Pod], name: str) -> PodBlocks | None:
        """A pending pod may take the room that the drain has freed, and be evicted in turn."""
        for pod in tolerant:
            self._sandbox.unplace(pod)
            if self._sandbox.first_fit(pod, (name,)):
                return PodBlocks(pod.key, ComesBack())
        return None

    @cached_property
    def _pending(self) -> list[tuple[Pod, Shape]]:
        """One of each shape that tolerates a cordon."""
        view = self._snapshot.view
        by_shape = {p.shape: p for p in view.unbound_pods.values() if not (p.deleting or p.gated)}
        found = ((pod, view.shapes[key]) for key, pod in by_shape.items())
        return [(pod, shape) for pod, shape in found if tolerates_cordon(shape)]


def _take_steps(
    sandbox: Sandbox,
    queue: list[tuple[Pod, Treatment]],
    allowed: dict[str, int],
    find_node: FindNode,
) -> DrainWouldStall | None:
    """In Cluster API's order: by that of the drain rules, and then by name."""
    unreplaced: dict[str, list[Pod]] = {budget: [] for budget in (_NO_BUDGET, *allowed)}
    queue = sorted(queue, key=lambda each: (each[1].order, each[0].key))
    for _, tier in groupby(queue, key=lambda each: each[1].order):
        left = [(pod, next((b.key for b in how.charges(pod)), _NO_BUDGET)) for pod, how in tier]
        while left:
            held = []
            for pod, budget in left:
                if budget != _NO_BUDGET and len(unreplaced[budget]) >= allowed[budget]:
                    held.append((pod, budget))
                else:
                    sandbox.unplace(pod)
                    unreplaced[budget].append(pod)
            replaced = [_replace(sandbox, pods, find_node) for pods in unreplaced.values()]
            if len(held) == len(left) and not any(replaced):
                pod, budget = held[0]
                return DrainWouldStall(pod.key, budget, unreplaced[budget][0].key)
            left = held
    return None


def _replace(sandbox: Sandbox, pods: list[Pod], find_node: FindNode) -> bool:
    """Takes those that find a node off the list."""
    count = len(pods)
    for pod in list(pods):
        if home := find_node(pod):
            sandbox.place(pod, home)
            pods.remove(pod)
    return len(pods) < count
