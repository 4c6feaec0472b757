"""Finds the object on which a planning pass raises, by planning again without some objects.

It needs no help from the planner, so it holds for whatever error a later change brings. A search
by halves takes about 13 passes among 5,000 objects.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from datetime import datetime
from traceback import walk_tb

from controller.model.event import Decision
from controller.model.events.faults import Culprit, SetAside
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.reasons.faults import InternalError
from controller.planning.plan import Plan
from controller.state.state import State

MAX_CULPRITS = 4
"""Beyond this many of one kind, the search blames all that it has not cleared."""


def culprits(
    error: Exception, state: State, now: datetime, attempt: Callable[[State], Plan]
) -> list[SetAside]:
    """The fewest objects without which `attempt` stops raising `error`. It may raise another."""
    reason = InternalError.of(error, "planning")
    return _Bisection(state, now, attempt).culprits(reason) or [SetAside("cluster", "", reason)]


class _Bisection:
    def __init__(self, state: State, now: datetime, attempt: Callable[[State], Plan]) -> None:
        self._state = state
        self._now = now
        self._attempt = attempt
        self._error = self._outcome([])

    def culprits(self, reason: InternalError) -> list[SetAside]:
        view = self._state.view
        suspects: dict[Culprit, list[str]] = {
            "shape": [*dict.fromkeys(pod.shape for pod in view.unbound_pods.values())],
            "node": sorted(view.nodes),
            "group": sorted(view.groups),
        }
        found = (
            self._search([SetAside(kind, key, reason, ignored=kind != "shape") for key in keys])
            for kind, keys in suspects.items()
        )
        exclusions = [each for each in found if each]
        if not exclusions:
            return []
        # An error that needs both a pod and a group goes away without either. Blame the one
        # without which more pods are served; in a tie, the one that excludes only a few objects.
        return self._narrowed(max(exclusions, key=self._merit), reason)

    def _merit(self, culprits: list[SetAside]) -> tuple[float, bool]:
        return self._served(culprits), len(culprits) <= MAX_CULPRITS

    def _narrowed(self, culprits: list[SetAside], reason: InternalError) -> list[SetAside]:
        """Excludes less if that will do: nodes and groups stay in view, a shape becomes pods."""
        if culprits[0].kind != "shape":
            kept_in_view = [replace(each, ignored=False) for each in culprits]
            return kept_in_view if self._avoids_error(kept_in_view) else culprits
        shapes = {each.key for each in culprits}
        pods = [pod for pod in self._state.view.unbound_pods.values() if pod.shape in shapes]
        few = self._search([SetAside("pod", pod.key, reason) for pod in pods])
        return few if 0 < len(few) <= MAX_CULPRITS else culprits

    def _search(self, suspects: list[SetAside]) -> list[SetAside]:
        """The suspects that must be excluded. Empty if the error stays even without them all."""
        if not suspects or not self._avoids_error(suspects):
            return []
        found: list[SetAside] = []
        while suspects and len(found) < MAX_CULPRITS:
            # The shortest prefix that will do ends in a culprit.
            length = self._shortest_prefix(suspects, found)
            if not length:
                return found
            found, suspects = [*found, suspects[length - 1]], suspects[: length - 1]
        return found if self._avoids_error(found) else [*found, *suspects]

    def _shortest_prefix(self, suspects: list[SetAside], found: list[SetAside]) -> int:
        lengths = range(len(suspects))
        return bisect_left(lengths, True, key=lambda n: self._avoids_error([*found, *suspects[:n]]))

    def _avoids_error(self, culprits: list[SetAside]) -> bool:
        return _signature(self._outcome(culprits)) != _signature(self._error)

    def _served(self, culprits: list[SetAside]) -> float:
        """How many pods get a node once these are set aside."""
        outcome = self._outcome(culprits)
        if isinstance(outcome, Exception):
            # Getting as far as another error beats having nothing left to plan.
            return 0.5
        return sum(len(each.pods) for each in outcome if isinstance(each, ScaleUpDecided))

    def _outcome(self, culprits: list[SetAside]) -> Sequence[Decision] | Exception:
        state = copy(self._state)
        state.ledger = replace(state.ledger, set_aside=deepcopy(state.ledger.set_aside))
        for culprit in culprits:
            state.ledger.set_aside.begin(culprit, self._now)
        try:
            return self._attempt(state).decisions
        except Exception as error:
            return error


def _signature(outcome: object) -> object:
    """Equal for errors that were raised in the same way."""
    if not isinstance(outcome, Exception):
        return None
    return type(outcome), [(frame.f_code, line) for frame, line in walk_tb(outcome.__traceback__)]
