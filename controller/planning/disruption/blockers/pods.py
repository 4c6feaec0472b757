"""Why a pod keeps its node. To add a blocker, list it in `POD_BLOCKERS`.

Cluster API evicts whatever it finds and its drain cannot be recalled, so both what must not be
evicted and what could never be are refused here. The pods need not be in the view: the last check
before a removal passes the ones that it has just read.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from controller.model.facts.machines import DrainRule, Machine
from controller.model.facts.nodes import Node
from controller.model.facts.pods import FOREVER, Budget, DaemonSet, Pod, PodController, Shape
from controller.model.names import SYSTEM_NAMESPACE
from controller.model.reason import Reason, first_blocker
from controller.model.reasons.consolidation import DoNotDisrupt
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
from controller.planning.disruption.drain_rules import DrainRules, tolerates_cordon, while_drained
from controller.planning.snapshot.clock import PassClock
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.pods import (
    TERMINATION_SLACK,
    is_expendable,
    is_recreated,
    pods_on,
)
from controller.planning.snapshot.taints import is_unreachable
from controller.scheduling.node_rules import admits
from controller.scheduling.topology_counts import labels_of
from controller.state.view import View

REPLICATING_KINDS = ("ReplicaSet/", "ReplicationController/")
KNOWN_KINDS = (*REPLICATING_KINDS, "StatefulSet/", "Job/")


class Eviction(NamedTuple):
    """What a pod blocker is asked about. Its answer is reused for all pods of the shape."""

    shape: Shape
    settings: Settings
    owner: PodController | None
    must_move: bool
    """False for an expendable pod, and for that of a DaemonSet."""
    awaited_by: str
    """The label or rule that makes the drain wait until the pod completes, if any."""
    budgets: tuple[Budget, ...]
    """The PodDisruptionBudgets that the eviction has to pass. None if the drain skips the pod."""


def _not_safe_to_evict(eviction: Eviction) -> Reason | None:
    return NotSafeToEvict() if eviction.shape.safe_to_evict == "false" else None


def _awaited(eviction: Eviction) -> Reason | None:
    return RunsToCompletion(eviction.awaited_by) if eviction.awaited_by else None


def _weak_controller(eviction: Eviction) -> Reason | None:
    settings, key = eviction.settings, eviction.shape.controller
    is_checked = eviction.must_move and settings.skip_nodes_with_custom_controller_pods
    if not (is_checked and key.startswith(KNOWN_KINDS)):
        return None
    if eviction.owner is None:
        return ControllerMissing(key)
    replicas = eviction.owner.replicas if key.startswith(REPLICATING_KINDS) else None
    if replicas is not None and replicas < settings.min_replica_count:
        return TooFewReplicas(key, replicas, settings.min_replica_count)
    return None


def _loses_something(eviction: Eviction) -> Reason | None:
    """Ending the pod would lose work or data, or nobody would start it again."""
    shape, settings, owner = eviction.shape, eviction.settings, eviction.shape.controller
    if not eviction.must_move or shape.safe_to_evict == "true":
        return None
    if shape.safe_to_evict == "on-completion":
        return RunsToCompletion("its safe-to-evict annotation")
    if not owner:
        return NoController()
    if settings.skip_nodes_with_custom_controller_pods and not owner.startswith(KNOWN_KINDS):
        return CustomController(owner)
    if settings.skip_nodes_with_local_storage and shape.local_volumes:
        return LocalStorage(shape.local_volumes)
    return None


def _node_in_template(eviction: Eviction) -> Reason | None:
    return NodeInTemplate(eviction.owner.key) if eviction.owner and eviction.owner.node else None


def _budgets_overlap(eviction: Eviction) -> Reason | None:
    keys = tuple(budget.key for budget in eviction.budgets)
    return BudgetsOverlap(keys) if len(keys) > 1 else None


POD_BLOCKERS = (
    _not_safe_to_evict,
    _awaited,
    _weak_controller,
    _loses_something,
    _node_in_template,
    _budgets_overlap,
)
"""Not asked of static pods and those of a live DaemonSet, which end with their node."""


class Treatment(NamedTuple):
    """What a drain means for a pod, as far as its shape and labels say."""

    drained: bool
    """False if Cluster API skips the pod, which then ends with the Machine."""
    budgets: tuple[Budget, ...] = ()
    blocker: Reason | None = None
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
        self._rules = DrainRules(view, settings)
        self._treatments: dict[object, dict[object, Treatment]] = {}

    @classmethod
    def of(cls, snapshot: ClusterSnapshot) -> "PodBlockers":
        return cls(snapshot.view, snapshot.settings, snapshot.clock)

    def blocker(self, machine: Machine, pods: Sequence[tuple[Pod, Shape]]) -> PodBlocks | None:
        """An exhausted budget is named last, since it is the likeliest to pass."""
        treated = self.treatments(machine, pods)
        for (pod, treatment), (_, shape) in zip(treated, pods, strict=True):
            if pod.deleting:
                cause = self._while_terminating(pod, treatment, machine)
            elif treatment.blocker or treatment.protected_while_young:
                cause = treatment.blocker or self._while_young(pod)
            else:
                cause = None
            if not cause and treatment.ignores_cordon:
                node = self._view.nodes.get(machine.node)
                if node and admits(shape, while_drained(node, self._settings)):
                    cause = ComesBack()
            if cause:
                return PodBlocks(pod.key, cause)
        is_protected = self.heeds_do_not_disrupt(machine)
        protected = protected_pod(self._clock, (pod for pod, _ in pods)) if is_protected else None
        return protected or _overdraft(treated)

    def heeds_do_not_disrupt(self, machine: Machine) -> bool:
        """Only where consolidation is on, since Cluster Autoscaler ignores that annotation."""
        group = self._view.groups.get(self._view.group_of(machine))
        option = group.options.consolidate if group else None
        return self._settings.consolidate if option is None else option

    def treatments(
        self, machine: Machine, pods: Iterable[tuple[Pod, Shape]]
    ) -> list[tuple[Pod, Treatment]]:
        rules, doubt = self._rules.for_machine(machine)
        known = self._treatments.setdefault((doubt, *(rule.key for rule in rules)), {})
        found, by_pod = [], self._rules.selects_by_own_labels
        for pod, shape in pods:
            key = (shape.key, pod.own_labels) if by_pod and pod.own_labels else shape.key
            treatment = known.get(key)
            if treatment is None:
                treatment = known[key] = self._treat(pod, shape, rules, doubt)
            found.append((pod, treatment))
        return found

    def _while_young(self, pod: Pod) -> SystemPod | None:
        until = pod.created + self._settings.blocking_system_pod_distruption_timeout
        return None if self._clock.has_passed(until) else SystemPod(until)

    def _while_terminating(self, pod: Pod, treatment: Treatment, machine: Machine) -> Reason | None:
        if not (pod.deleting and self._clock.has_passed(pod.deleting + TERMINATION_SLACK)):
            finishing = isinstance(treatment.blocker, NotSafeToEvict | RunsToCompletion)
            return treatment.blocker if finishing else None
        # Cluster API gives up on a pod only while Ready is Unknown, not while it is False.
        node = self._view.nodes.get(machine.node)
        answers = node and not is_unreachable(node)
        patient = not (machine.skips_drain or machine.drain_timeout_seconds)
        waits = treatment.drained and patient and answers
        return StuckTerminating(pod.deleting) if waits else None

    def _treat(
        self, pod: Pod, shape: Shape, rules: list[DrainRule], doubt: RulesUnknown | None
    ) -> Treatment:
        view, settings = self._view, self._settings
        if shape.mirror or shape.controller in view.all(DaemonSet):
            opted_out = NotSafeToEvict() if shape.safe_to_evict == "false" else None
            return Treatment(drained=False, blocker=opted_out)
        labels = labels_of(pod, shape)
        behavior, source, order = self._rules.behavior(shape.namespace, labels, rules)
        budgets = tuple(self._rules.budgets_of(shape.namespace, labels))
        drained = behavior != "Skip"
        eviction = Eviction(
            shape,
            settings,
            owner=view.all(PodController).get(shape.controller),
            must_move=not is_expendable(shape, settings) and not shape.daemon,
            awaited_by=source if behavior == "WaitCompleted" else "",
            budgets=budgets if drained else (),
        )
        unknown = doubt or self._rules.unknown_budgets(shape.namespace)
        system = settings.skip_nodes_with_system_pods and shape.namespace == SYSTEM_NAMESPACE
        return Treatment(
            drained,
            budgets,
            first_blocker(POD_BLOCKERS, eviction) or unknown,
            system and eviction.must_move and not budgets and shape.safe_to_evict != "true",
            order,
            drained and is_recreated(shape) and tolerates_cordon(shape),
        )


def pod_blocker(snapshot: ClusterSnapshot, machine: Machine, node: Node) -> PodBlocks | None:
    """For the pods that the view has on the node."""
    return snapshot.memo(PodBlockers.of).blocker(machine, pods_on(snapshot.view, node.key))


def protected_pod(clock: PassClock, pods: Iterable[Pod]) -> PodBlocks | None:
    for pod in pods:
        if (until := pod.protected_until) and not pod.deleting:
            if until == FOREVER:
                return PodBlocks(pod.key, DoNotDisrupt())
            if not clock.has_passed(until):
                return PodBlocks(pod.key, DoNotDisrupt(until))
    return None


def treatments_on(
    snapshot: ClusterSnapshot, machine: Machine, node: str
) -> list[tuple[Pod, Treatment]]:
    return snapshot.memo(PodBlockers.of).treatments(machine, pods_on(snapshot.view, node))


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
