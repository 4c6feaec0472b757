"""Which pods keep their node, and what a drain would do with the others.

Cluster API evicts whatever it finds and its drain cannot be recalled, so both what must not be
evicted and what could never be are refused here. The pods need not be in the view: the last check
before a removal passes the ones that it has just read.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from controller.model.facts.groups import Unwatched
from controller.model.facts.machines import DrainRule, Machine, ScopedSelector
from controller.model.facts.nodes import Node
from controller.model.facts.pods import (
    OWN_LABELS,
    Budget,
    DaemonSet,
    Namespace,
    Pod,
    PodController,
    Shape,
)
from controller.model.facts.selectors import Labels, Taint
from controller.model.names import (
    DRAIN_LABEL,
    DRAIN_SKIP,
    DRAIN_WAIT,
    FENCE_TAINT,
    SYSTEM_NAMESPACE,
)
from controller.model.reason import Reason
from controller.model.reasons.pod_blockers import (
    BudgetExhausted,
    BudgetsOverlap,
    ComesBack,
    ControllerMissing,
    CustomController,
    EndsBeyondBudget,
    LocalStorage,
    NoController,
    NodeInTemplate,
    NotSafeToEvict,
    PodBlocks,
    RulesUnknown,
    RunsToCompletion,
    StuckTerminating,
    SystemPod,
    TooFewReplicas,
)
from controller.model.settings import Settings
from controller.planning.snapshot.clock import PassClock
from controller.planning.snapshot.pods import TERMINATION_SLACK, is_expendable, is_recreated
from controller.planning.snapshot.taints import is_unreachable
from controller.scheduling.node_rules import tolerated
from controller.scheduling.sandbox import admits, labels_of
from controller.state.shape_index import SelectorIndex
from controller.state.view import View

REPLICATING_KINDS = ("ReplicaSet/", "ReplicationController/")
KNOWN_KINDS = (*REPLICATING_KINDS, "StatefulSet/", "Job/")
_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class Treatment(NamedTuple):
    """What a drain means for a pod, as far as its shape and labels say."""

    drained: bool
    """False if Cluster API skips the pod, which then ends with the Machine."""
    budgets: tuple[Budget, ...] = ()
    objection: Reason | None = None
    protected_while_young: bool = False
    order: int = 0
    ignores_cordon: bool = False
    """It is evicted and recreated, and a cordon does not keep the new pod away."""

    def charges(self, pod: Pod) -> tuple[Budget, ...]:
        """The budgets that the pod's end draws on, by the rules of the eviction API."""
        if pod.ailment == "unready":
            return tuple(budget for budget in self.budgets if not budget.exempts_unready)
        return () if pod.ailment else self.budgets


class PodBlockers:
    """Remembers what it has worked out, so the view must not change while it is in use."""

    def __init__(self, view: View, settings: Settings, clock: PassClock) -> None:
        self._view = view
        self._settings = settings
        self._clock = clock
        self._drain_label = f"{settings.capi_group}/{DRAIN_LABEL.partition('/')[2]}"
        self._daemon_sets = view.all(DaemonSet)
        self._controllers = view.all(PodController)
        self._treatments: dict[object, dict[object, Treatment]] = {}

    def blocker(self, machine: Machine, pods: Sequence[tuple[Pod, Shape]]) -> PodBlocks | None:
        """An exhausted budget is named last, since it is the likeliest to pass."""
        treated = self.treatments(machine, pods)
        for (pod, treatment), (_, shape) in zip(treated, pods, strict=True):
            if pod.deleting:
                cause = self._while_terminating(pod, treatment, machine)
            elif treatment.objection or treatment.protected_while_young:
                cause = treatment.objection or self._while_young(pod)
            else:
                cause = None
            if not cause and treatment.ignores_cordon:
                node = self._view.nodes.get(machine.node)
                if node and admits(shape, while_drained(node, self._settings)):
                    cause = ComesBack()
            if cause:
                return PodBlocks(pod.key, cause)
        return _overdraft(treated)

    def treatments(
        self, machine: Machine, pods: Iterable[tuple[Pod, Shape]]
    ) -> list[tuple[Pod, Treatment]]:
        rules, doubt = self._rules_for(machine), self._doubt_about_rules(machine)
        known = self._treatments.setdefault((doubt, *(rule.key for rule in rules)), {})
        found, by_pod = [], self._selects_by_own_labels
        for pod, shape in pods:
            likeness = (shape.key, pod.own_labels) if by_pod and pod.own_labels else shape.key
            treatment = known.get(likeness)
            if treatment is None:
                treatment = known[likeness] = self._treat(pod, shape, rules, doubt)
            found.append((pod, treatment))
        return found

    def _while_young(self, pod: Pod) -> SystemPod | None:
        until = pod.created + self._settings.blocking_system_pod_distruption_timeout
        return None if self._clock.has_passed(until) else SystemPod(until)

    def _while_terminating(self, pod: Pod, treatment: Treatment, machine: Machine) -> Reason | None:
        if not (pod.deleting and self._clock.has_passed(pod.deleting + TERMINATION_SLACK)):
            finishing = isinstance(treatment.objection, NotSafeToEvict | RunsToCompletion)
            return treatment.objection if finishing else None
        # Cluster API gives up on a pod only while Ready is Unknown, not while it is False.
        node = self._view.nodes.get(machine.node)
        answers = node and not is_unreachable(node)
        patient = not (machine.skips_drain or machine.drain_timeout_seconds)
        waits = treatment.drained and patient and answers
        return StuckTerminating(pod.deleting) if waits else None

    def _treat(
        self, pod: Pod, shape: Shape, rules: list[DrainRule], doubt: RulesUnknown | None
    ) -> Treatment:
        refusal = NotSafeToEvict() if shape.safe_to_evict == "false" else None
        if shape.mirror or shape.controller in self._daemon_sets:
            return Treatment(drained=False, objection=refusal)
        labels = labels_of(pod, shape)
        behavior, source, order = self._behavior(shape.namespace, labels, rules)
        budgets = self._budgets_of(shape.namespace, labels)
        drained = behavior != "Skip"
        must_move = not is_expendable(shape, self._settings) and not shape.daemon
        owner = self._controllers.get(shape.controller)
        objections = (
            refusal,
            RunsToCompletion(source) if behavior == "WaitCompleted" else None,
            self._loss(shape) if must_move else None,
            NodeInTemplate(owner.key) if owner and owner.node else None,
            BudgetsOverlap(tuple(b.key for b in budgets)) if drained and budgets[1:] else None,
            doubt or self._unreadable(f"PodDisruptionBudget/{shape.namespace}/"),
        )
        system = self._settings.skip_nodes_with_system_pods and shape.namespace == SYSTEM_NAMESPACE
        return Treatment(
            drained,
            tuple(budgets),
            next(filter(None, objections), None),
            system and must_move and not budgets and shape.safe_to_evict != "true",
            order,
            drained and is_recreated(shape) and tolerates_cordon(shape),
        )

    def _loss(self, shape: Shape) -> Reason | None:
        """Why ending the pod would lose something that does not come back."""
        settings, owner = self._settings, shape.controller
        strict = settings.skip_nodes_with_custom_controller_pods
        if strict and owner.startswith(KNOWN_KINDS):
            found = self._controllers.get(owner)
            if found is None:
                return ControllerMissing(owner)
            replicas = found.replicas if owner.startswith(REPLICATING_KINDS) else None
            if replicas is not None and replicas < settings.min_replica_count:
                return TooFewReplicas(owner, replicas, settings.min_replica_count)
        if shape.safe_to_evict == "true":
            return None
        if shape.safe_to_evict == "on-completion":
            return RunsToCompletion("its safe-to-evict annotation")
        if not owner:
            return NoController()
        if strict and not owner.startswith(KNOWN_KINDS):
            return CustomController(owner)
        if settings.skip_nodes_with_local_storage and shape.local_volumes:
            return LocalStorage(shape.local_volumes)
        return None

    def _behavior(
        self, namespace: str, labels: Labels, rules: list[DrainRule]
    ) -> tuple[str, str, int]:
        """What Cluster API does with such a pod, on whose word, and in which order."""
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

    def _rules_for(self, machine: Machine) -> list[DrainRule]:
        cluster = self._view.clusters.get(machine.cluster)
        return [
            rule
            for rule in self._rules
            if _namespace(rule.key) == _namespace(machine.key)
            and _selects(rule.machines, machine.labels, cluster.labels if cluster else {})
        ]

    def _doubt_about_rules(self, machine: Machine) -> RulesUnknown | None:
        scoped = f"MachineDrainRule/{_namespace(machine.key)}"
        unwatched = self._view.all(Unwatched)
        if found := unwatched.get("MachineDrainRule") or unwatched.get(scoped):
            return RulesUnknown("a MachineDrainRule", found.error)
        return self._unreadable(f"{scoped}/")

    def _unreadable(self, prefix: str) -> RulesUnknown | None:
        for key, found in self._view.unreadable_by_node[""].items():
            if key.startswith(prefix):
                return RulesUnknown(key, found.problem)
        return None

    def _budgets_of(self, namespace: str, labels: Labels) -> list[Budget]:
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
    def _selects_by_own_labels(self) -> bool:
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
    return tolerated(shape.tolerations, _CORDON)


def while_drained(node: Node, settings: Settings) -> Node:
    fence = [Taint(FENCE_TAINT, "NoSchedule")] if settings.taint_node_before_terminating else []
    return replace(node, cordoned=True, taints=(*node.taints, *fence, _CORDON))


def _overdraft(treated: list[tuple[Pod, Treatment]]) -> PodBlocks | None:
    """Evictions wait for a budget to recover. The pods that a drain skips all end at once."""
    charges = [
        (pod, treatment, budget)
        for pod, treatment in treated
        if treatment.budgets and not pod.deleting
        for budget in treatment.charges(pod)
    ]
    counts = Counter(budget.key for _, _, budget in charges)
    for pod, treatment, budget in charges:
        if budget.allowed < 1:
            return PodBlocks(pod.key, BudgetExhausted(budget.key))
        if not treatment.drained and counts[budget.key] > budget.allowed:
            cause = EndsBeyondBudget(budget.key, budget.allowed, counts[budget.key])
            return PodBlocks(pod.key, cause)
    return None


def _selects(entries: tuple[ScopedSelector, ...], own: Labels, scope: Labels) -> bool:
    return not entries or any(e.own.matches(own) and e.scope.matches(scope) for e in entries)


def _namespace(key: str) -> str:
    return key.partition("/")[0]
