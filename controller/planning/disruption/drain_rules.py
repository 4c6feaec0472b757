"""What governs Cluster API's drain: MachineDrainRules, drain labels and PodDisruptionBudgets."""

from dataclasses import replace
from functools import cached_property

from controller.model.facts.groups import Unwatched
from controller.model.facts.machines import DrainRule, Machine, ScopedSelector
from controller.model.facts.nodes import Node
from controller.model.facts.pods import OWN_LABELS, Budget, Namespace, Shape
from controller.model.facts.selectors import Labels, Taint
from controller.model.names import DRAIN_LABEL, DRAIN_SKIP, DRAIN_WAIT, FENCE_TAINT
from controller.model.reasons.pod_blockers import RulesUnknown
from controller.model.settings import Settings
from controller.scheduling.node_rules import CORDON_TAINT, tolerated
from controller.state.shape_index import SelectorIndex
from controller.state.view import View

MachineRules = tuple[list[DrainRule], RulesUnknown | None]
"""The MachineDrainRules that apply, and why there may be others that we cannot see."""


class DrainRules:
    def __init__(self, view: View, settings: Settings) -> None:
        self._view = view
        self._by_namespace: dict[str, MachineRules] = {}
        self._drain_label = f"{settings.capi_group}/{DRAIN_LABEL.partition('/')[2]}"

    def behavior(
        self, namespace: str, labels: Labels, rules: list[DrainRule]
    ) -> tuple[str, str, int]:
        """What Cluster API does with such a pod, what tells it to, and in which order."""
        if asked := labels.get(self._drain_label, "").lower():
            if asked == DRAIN_SKIP:
                return "Skip", "", 0
            if asked.replace("-", "", 1) == DRAIN_WAIT.replace("-", ""):
                return "WaitCompleted", f"its label {self._drain_label}", 0
        for rule in rules:
            scope = self._view.all(Namespace).get(namespace)
            if _selects(rule.pods, labels, scope.labels if scope else {}):
                return rule.behavior, f"MachineDrainRule {rule.key}", rule.order
        return "Drain", "", 0

    def for_machine(self, machine: Machine) -> MachineRules:
        namespace = machine.key.partition("/")[0]
        if namespace not in self._by_namespace:
            rules = [rule for rule in self._rules if rule.key.startswith(f"{namespace}/")]
            self._by_namespace[namespace] = rules, self._unknown_rules(namespace)
        rules, unknown = self._by_namespace[namespace]
        if rules:
            cluster = self._view.clusters.get(machine.cluster)
            scope = cluster.labels if cluster else {}
            rules = [rule for rule in rules if _selects(rule.machines, machine.labels, scope)]
        return rules, unknown

    def _unknown_rules(self, namespace: str) -> RulesUnknown | None:
        scoped = f"MachineDrainRule/{namespace}"
        unwatched = self._view.all(Unwatched)
        if found := unwatched.get("MachineDrainRule") or unwatched.get(scoped):
            return RulesUnknown("a MachineDrainRule", found.error)
        return self._unreadable(f"{scoped}/")

    def unknown_budgets(self, namespace: str) -> RulesUnknown | None:
        return self._unreadable(f"PodDisruptionBudget/{namespace}/")

    def _unreadable(self, prefix: str) -> RulesUnknown | None:
        for key, found in self._view.unreadable_by_node[""].items():
            if key.startswith(prefix):
                return RulesUnknown(key, found.problem)
        return None

    def budgets_of(self, namespace: str, labels: Labels) -> list[Budget]:
        index = self._budget_index.get(namespace)
        if index is None:
            return []
        likely = (self._view.all(Budget)[key] for key in sorted(index.candidates(labels)))
        return [budget for budget in likely if budget.selector and budget.selector.matches(labels)]

    @cached_property
    def _rules(self) -> list[DrainRule]:
        """The first by name decides."""
        return [rule for _, rule in sorted(self._view.all(DrainRule).items())]

    @cached_property
    def selects_by_own_labels(self) -> bool:
        selectors = [budget.selector for budget in self._view.all(Budget).values()]
        selectors += [entry.own for rule in self._rules for entry in rule.pods]
        requirements = (each for found in selectors if found for each in found.requirements)
        return any(each.key in OWN_LABELS for each in requirements)

    @cached_property
    def _budget_index(self) -> dict[str, SelectorIndex[str]]:
        by_namespace: dict[str, SelectorIndex[str]] = {}
        for budget in self._view.all(Budget).values():
            if budget.selector:
                index = by_namespace.setdefault(budget.namespace, SelectorIndex())
                index.add(budget.selector, budget.key)
        return by_namespace


def tolerates_cordon(shape: Shape) -> bool:
    return tolerated(shape.tolerations, CORDON_TAINT)


def while_drained(node: Node, settings: Settings) -> Node:
    fence = [Taint(FENCE_TAINT, "NoSchedule")] if settings.taint_node_before_terminating else []
    return replace(node, cordoned=True, taints=(*node.taints, *fence, CORDON_TAINT))


def _selects(entries: tuple[ScopedSelector, ...], own: Labels, scope: Labels) -> bool:
    return not entries or any(e.own.matches(own) and e.scope.matches(scope) for e in entries)
