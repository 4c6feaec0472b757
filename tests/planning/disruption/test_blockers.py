"""Which pods keep their node."""

from datetime import timedelta

import pytest

from controller.model.facts.groups import Cluster, Unreadable, Unwatched
from controller.model.facts.machines import DrainRule, Machine, ScopedSelector
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Budget, DaemonSet, Namespace, Pod, PodController, Shape
from controller.model.facts.selectors import Taint, Toleration
from controller.model.names import DRAIN_LABEL, FENCE_TAINT
from tests.planning.disruption.sketch import CLUSTER, START, Sketch, selecting

SYSTEM = {"namespace": "kube-system"}
DAEMON = {"controller": "DaemonSet/ns/agent", "daemon": True}


def one_pod(settings=(), **shape):
    """On a0. The other node has room for it, and is too busy to go."""
    sketch = Sketch(**dict(settings))
    sketch.add_group("a", 2)
    sketch.add_pods("load", "a1", cpu=2500)
    sketch.log(DaemonSet("DaemonSet/ns/agent", Shape("agent", "ns", daemon=True)))
    sketch.add_pods("web", "a0", **shape)
    return sketch


def labelled(behavior):
    return {"labels": {"app": "web", DRAIN_LABEL: behavior}}


def rule(name, behavior, **selectors):
    pods = (ScopedSelector(selecting(app="web")),)
    return DrainRule(name, behavior, **{"pods": pods, **selectors})


@pytest.mark.parametrize(
    ("shape", "settings", "verdict"),
    [
        ({}, {}, "unneeded"),
        ({"controller": ""}, {}, "NoController"),
        ({"controller": ""}, {"skip_nodes_with_custom_controller_pods": False}, "NoController"),
        ({"controller": "", "safe_to_evict": "true"}, {}, "unneeded"),
        ({"controller": "", "priority": -11}, {}, "unneeded"),
        ({"controller": "", "mirror": True}, {}, "unneeded"),
        ({"controller": "Rollout/ns/web"}, {}, "CustomController"),
        (
            {"controller": "Ours/ns/x"},
            {"skip_nodes_with_custom_controller_pods": False},
            "unneeded",
        ),
        ({"controller": "Job/ns/gone"}, {}, "ControllerMissing"),
        ({"controller": "Job/ns/gone", "safe_to_evict": "true"}, {}, "ControllerMissing"),
        ({}, {"min_replica_count": 2}, "TooFewReplicas"),
        ({}, {"min_replica_count": 1}, "unneeded"),
        ({"local_volumes": ("cache",)}, {}, "LocalStorage"),
        ({"local_volumes": ("cache",)}, {"skip_nodes_with_local_storage": False}, "unneeded"),
        ({"local_volumes": ("logs",), **DAEMON}, {}, "unneeded"),
        ({"local_volumes": ("cache",), **SYSTEM}, {}, "LocalStorage"),
        ({"safe_to_evict": "on-completion"}, {}, "RunsToCompletion"),
        (labelled("Wait-Completed"), {}, "RunsToCompletion"),
        (labelled("waitcompleted"), {}, "RunsToCompletion"),
        (labelled("wait-completed") | {"safe_to_evict": "true"}, {}, "RunsToCompletion"),
        (labelled("wait-completed") | DAEMON, {}, "unneeded"),
        (labelled("skip") | {"controller": ""}, {}, "NoController"),
        (labelled("skip") | {"cpu": 1600}, {}, "NoPlaceForPod"),
        (labelled("nonsense"), {}, "unneeded"),
    ],
)
def test_a_pod_keeps_its_node_if_ending_it_would_lose_something(shape, settings, verdict):
    assert one_pod(settings, **shape).settle().verdict("a0") == verdict


@pytest.mark.parametrize(
    "shape", [{}, SYSTEM, DAEMON, {"priority": -11}, {"mirror": True}, labelled("skip")]
)
def test_not_safe_to_evict_always_keeps_the_node(shape):
    assert one_pod(safe_to_evict="false", **shape).settle().verdict("a0") == "NotSafeToEvict"


def test_not_safe_to_evict_in_the_template_of_a_daemon_set_keeps_its_nodes():
    sketch = one_pod(safe_to_evict="false", **DAEMON)
    template = Shape("agent", "ns", daemon=True, safe_to_evict="false")
    sketch.change(DaemonSet, "DaemonSet/ns/agent", shape=template)
    assert sketch.settle().verdict("a0") == "NotSafeToEvict"


def test_a_system_pod_without_a_budget_keeps_its_node_until_it_is_old_enough():
    sketch = one_pod({"blocking_system_pod_distruption_timeout": "20m"}, **SYSTEM)
    sketch.change(Pod, "kube-system/web-0", created=START)
    assert sketch.watch(19).reason("a0").until == START + timedelta(minutes=20)
    assert sketch.watch(1).verdict("a0") == "unneeded"


@pytest.mark.parametrize("release", ["budget", "flag", "annotation"])
def test_a_young_system_pod_can_be_released(release):
    safe = "true" if release == "annotation" else None
    sketch = one_pod(
        {"skip_nodes_with_system_pods": release != "flag"}, safe_to_evict=safe, **SYSTEM
    )
    sketch.change(Pod, "kube-system/web-0", created=START)
    if release == "budget":
        sketch.add_budget("web", "web", 1, namespace="kube-system")
    assert sketch.settle().verdict("a0") == "unneeded"


@pytest.mark.parametrize(
    ("shape", "allowances", "verdict"),
    [
        ({}, [1], "unneeded"),
        ({}, [0], "BudgetExhausted"),
        ({}, [1, 1], "BudgetsOverlap"),
        ({"safe_to_evict": "true"}, [0], "BudgetExhausted"),
        ({"priority": -11}, [0], "BudgetExhausted"),
        ({"daemon": True}, [0], "BudgetExhausted"),
        ({"daemon": True, "controller": "DaemonSet/ns/deleted"}, [1, 1], "BudgetsOverlap"),
        (DAEMON, [0, 0], "unneeded"),
        (labelled("SKIP"), [1, 1], "unneeded"),
        (labelled("skip"), [1, 0], "BudgetExhausted"),
        ({"namespace": "other"}, [0], "unneeded"),
    ],
)
def test_budgets_bind_every_pod_but_those_of_daemon_sets(shape, allowances, verdict):
    sketch = one_pod(**shape)
    for index, allowed in enumerate(allowances):
        sketch.add_budget(f"budget-{index}", "web", allowed)
    assert sketch.settle().verdict("a0") == verdict


@pytest.mark.parametrize(
    ("rules", "shape", "waits"),
    [
        ([rule("ns/w", "WaitCompleted")], {}, True),
        ([rule("ns/w", "WaitCompleted", pods=())], {}, True),
        ([rule("ns/w", "WaitCompleted")], labelled("skip"), False),
        ([rule("ns/w", "WaitCompleted"), rule("ns/a", "Drain")], {}, False),
        ([rule("ns/z", "Skip"), rule("ns/w", "WaitCompleted")], {}, True),
        ([rule("other/w", "WaitCompleted")], {}, False),
        ([rule("ns/w", "WaitCompleted")], {"labels": {"app": "api"}}, False),
    ],
)
def test_the_label_and_then_the_first_drain_rule_by_name_decide(rules, shape, waits):
    sketch = one_pod(**shape)
    sketch.log(*rules)
    assert sketch.settle().verdict("a0") == ("RunsToCompletion" if waits else "unneeded")


@pytest.mark.parametrize("lacking", [None, "machine", "cluster", "namespace"])
def test_a_drain_rule_applies_only_if_all_its_selectors_match(lacking):
    def labels(kind):
        return {} if kind == lacking else {"tier": "x"}

    sketch, tier = one_pod(), selecting(tier="x")
    scoped = {"machines": (ScopedSelector(tier, tier),), "pods": (ScopedSelector(scope=tier),)}
    sketch.log(rule("ns/w", "WaitCompleted", **scoped), Namespace("ns", labels("namespace")))
    sketch.change(Machine, "ns/a0", labels=labels("machine"))
    sketch.change(Cluster, CLUSTER, labels=labels("cluster"))
    assert sketch.settle().verdict("a0") == ("unneeded" if lacking else "RunsToCompletion")


@pytest.mark.parametrize(
    ("gap", "verdict"),
    [
        (Unwatched("MachineDrainRule", "forbidden"), "RulesUnknown"),
        (Unwatched("MachineDrainRule/ns", "forbidden"), "RulesUnknown"),
        (Unwatched("MachineDrainRule/other", "forbidden"), "unneeded"),
        (Unreadable("MachineDrainRule/ns/r", "malformed"), "RulesUnknown"),
        (Unreadable("PodDisruptionBudget/ns/b", "malformed"), "RulesUnknown"),
        (Unreadable("PodDisruptionBudget/other/b", "malformed"), "unneeded"),
        (Unreadable("Pod/ns/odd", "malformed", "a0"), "ObjectUnreadable"),
        (Unreadable("Pod/ns/odd", "malformed", "a1"), "NoPlaceForPod"),
        (Unreadable("Machine/ns/odd", "malformed"), "ObjectUnreadable"),
        (Unreadable("Machine/other/odd", "malformed"), "unneeded"),
    ],
)
def test_nothing_goes_on_the_strength_of_what_cannot_be_read(gap, verdict):
    sketch = one_pod()
    sketch.log(gap)
    assert sketch.settle().verdict("a0") == verdict


@pytest.mark.parametrize(
    ("overdue", "shape", "machine", "ready", "verdict"),
    [
        (0, {"controller": ""}, {}, True, "unneeded"),
        (0, {"safe_to_evict": "false"}, {}, True, "NotSafeToEvict"),
        (60, {}, {}, True, "StuckTerminating"),
        (60, {}, {"drain_timeout_seconds": 60}, True, "unneeded"),
        (60, {}, {"skips_drain": True}, True, "unneeded"),
        (60, labelled("skip"), {}, True, "unneeded"),
        (60, {"cpu": 3000}, {}, None, "unneeded"),
        (60, {"cpu": 3000}, {}, False, "StuckTerminating"),
        (60, {"cpu": 3000}, {"drain_timeout_seconds": 60}, False, "unneeded"),
    ],
)
def test_a_terminating_pod_keeps_its_node_if_the_drain_would_hang_on_it(
    overdue, shape, machine, ready, verdict
):
    sketch = one_pod(**shape)
    sketch.change(Pod, "ns/web-0", deleting=START - timedelta(seconds=overdue))
    sketch.change(Machine, "ns/a0", **machine)
    taints = (Taint("node.kubernetes.io/unreachable", "NoSchedule"),) * (ready is None)
    sketch.change(Node, "a0", ready=bool(ready), taints=taints)
    assert sketch.settle().verdict("a0") == verdict


@pytest.mark.parametrize(
    ("other", "allowed", "verdict"),
    [
        ("skip", 1, "EndsBeyondBudget"),
        ("drain", 1, "EndsBeyondBudget"),
        ("skip", 2, "unneeded"),
    ],
)
def test_skipped_pods_end_together_so_their_budget_must_cover_them_all(other, allowed, verdict):
    sketch = one_pod(**labelled("skip"))
    sketch.add_pods("other", "a0", **labelled(other))
    sketch.add_budget("web", "web", allowed)
    assert sketch.settle().verdict("a0") == verdict


@pytest.mark.parametrize(
    ("ailment", "exempts_unready", "verdict"),
    [
        (None, True, "BudgetExhausted"),
        ("unready", False, "BudgetExhausted"),
        ("unready", True, "unneeded"),
        ("unstartable", False, "unneeded"),
    ],
)
def test_a_budget_does_not_bind_a_pod_that_the_eviction_api_exempts(
    ailment, exempts_unready, verdict
):
    sketch = one_pod()
    sketch.change(Pod, "ns/web-0", ailment=ailment)
    sketch.log(Budget("ns/web", "ns", selecting(app="web"), 0, exempts_unready))
    assert sketch.settle().verdict("a0") == verdict


def tolerating(*keys):
    return {"tolerations": tuple(Toleration(key, "Exists", "", "") for key in keys)}


CORDON = "node.kubernetes.io/unschedulable"


@pytest.mark.parametrize(
    ("shape", "settings", "verdict"),
    [
        (tolerating(""), {}, "ComesBack"),
        (tolerating(CORDON, FENCE_TAINT), {}, "ComesBack"),
        (tolerating(CORDON), {}, "unneeded"),
        (tolerating(CORDON), {"taint_node_before_terminating": False}, "ComesBack"),
        (tolerating(FENCE_TAINT), {}, "unneeded"),
        (tolerating("") | {"priority": -11}, {}, "ComesBack"),
        (tolerating("") | {"safe_to_evict": "true"}, {}, "ComesBack"),
        (tolerating("") | {"safe_to_evict": "true", "controller": ""}, {}, "unneeded"),
        (tolerating("") | labelled("skip"), {}, "unneeded"),
        (tolerating("") | DAEMON, {}, "unneeded"),
        (tolerating("") | DAEMON | {"controller": "DaemonSet/ns/deleted"}, {}, "unneeded"),
        (tolerating("") | DAEMON | {"controller": "DaemonSet.kruise.io/ns/x"}, {}, "ComesBack"),
    ],
)
def test_a_pod_that_would_come_back_after_each_eviction_keeps_its_node(shape, settings, verdict):
    assert one_pod(settings, **shape).settle().verdict("a0") == verdict


def test_a_pod_whose_template_names_the_node_keeps_it():
    sketch = one_pod()
    sketch.change(PodController, "ReplicaSet/ns/web", node="a0")
    assert sketch.settle().verdict("a0") == "NodeInTemplate"


POD_NAME = "statefulset.kubernetes.io/pod-name"
SECOND_POD = selecting(**{POD_NAME: "db-1"})


@pytest.mark.parametrize(
    ("fact", "verdict"),
    [
        (Budget("ns/primary", "ns", SECOND_POD, 0), "BudgetExhausted"),
        (
            DrainRule("ns/primary", "WaitCompleted", pods=(ScopedSelector(SECOND_POD),)),
            "RunsToCompletion",
        ),
    ],
)
def test_a_rule_can_single_out_one_pod_of_a_stateful_set(fact, verdict):
    sketch = one_pod()
    sketch.add_pods("db", "a0", "a0")
    for name in ("db-0", "db-1"):
        sketch.change(Pod, f"ns/{name}", own_labels=((POD_NAME, name),))
    sketch.log(fact)
    assert sketch.settle().verdict("a0") == verdict
