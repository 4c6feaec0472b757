"""When an unneeded node goes: timers, cooldowns, parallelism and budgets."""

from datetime import timedelta

import pytest

from controller.model.events.lifecycle import (
    ControllerStarted,
    ControllerStopped,
    StillWatching,
    ViewLost,
    ViewSynced,
)
from controller.model.events.removal import RemovalAbandoned, RemovalDecided, VictimSpared
from controller.model.events.scale_up import ReplicasWritten, ScaleUpAbandoned, ScaleUpDecided
from controller.model.events.traces import ChoreFinished, SoftTaintsDecided
from controller.model.facts.groups import GroupOptions
from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Budget
from controller.model.reasons.demand import NoRoomForPods
from controller.model.reasons.promises import WriteRejected
from controller.model.reasons.removal import PodArrived
from tests.planning.disruption.sketch import START, Sketch
from tests.world import minutes

REJECTED = WriteRejected(403, "forbidden")


def idle_node(**settings):
    sketch = Sketch(**settings)
    sketch.add_group("a", 1)
    return sketch


def minutes_until_removed(sketch, node="a0"):
    while node not in sketch.victims() and sketch.now < START + minutes(90):
        sketch.watch(1)
    return (sketch.now - START) / minutes(1)


@pytest.mark.parametrize(
    ("ready", "settings", "options", "expected"),
    [
        (True, {}, {}, 10),
        (True, {"scale_down_unneeded_time": "3m"}, {}, 3),
        (True, {}, {"scale_down_unneeded_time": minutes(2)}, 2),
        (False, {}, {}, 20),
        (False, {"scale_down_unready_time": "4m"}, {}, 4),
        (False, {}, {"scale_down_unready_time": minutes(5)}, 5),
    ],
)
def test_a_node_goes_when_its_time_is_up(ready, settings, options, expected):
    sketch = Sketch(**settings)
    sketch.add_group("a", 1, options=GroupOptions(**options))
    sketch.change(Node, "a0", ready=ready)
    assert minutes_until_removed(sketch) == expected


def test_a_node_that_is_needed_for_a_moment_starts_afresh():
    sketch = idle_node().watch(9)
    sketch.add_pods("burst", "a0", cpu=3000)
    sketch.settle().remove_pod("ns/burst-0")
    assert minutes_until_removed(sketch) == 19


@pytest.mark.parametrize("change", [{"ready": False}, {"uid": "another"}])
def test_a_timer_does_not_carry_over_to_what_the_node_becomes(change):
    sketch = idle_node(scale_down_unready_time="10m").watch(9)
    sketch.change(Node, "a0", **change)
    assert minutes_until_removed(sketch) == 19


@pytest.mark.parametrize("how", ["lost view", "stop", "crash", "freeze"])
@pytest.mark.parametrize(("blind_minutes", "expected"), [(3, 13), (30, 44)])
def test_time_without_sight_is_not_idleness(how, blind_minutes, expected):
    sketch = idle_node().watch(4)
    restart = [ControllerStarted("test", sketch.settings), ViewSynced()]
    before, after = {
        "lost view": ([ViewLost("Pod", "timeout")], [ViewSynced()]),
        "stop": ([ControllerStopped()], restart),
        "crash": ([], restart),
        "freeze": ([], [StillWatching()]),
    }[how]
    sketch.log(*before)
    sketch.now += minutes(blind_minutes)
    sketch.log(*after)
    assert minutes_until_removed(sketch) == expected


def scale_up_b(sketch, outcome):
    group = "MachineDeployment/ns/b"
    deadline = START + timedelta(days=1)
    motive, nodes = NoRoomForPods(), ((),)
    sketch.log(ScaleUpDecided(group, "b", 1, 1, 2, nodes, (), motive, None, (), deadline, False))
    decision = sketch.state.ledger.position
    written = ReplicasWritten(decision, group, 2, 2)
    sketch.log(written if outcome == "add" else ScaleUpAbandoned(decision, group, REJECTED))


def fail_removal_in_b(sketch):
    group = "MachineDeployment/ns/b"
    sketch.log(RemovalDecided(group, "b", 1, (), "cluster-api", False))
    sketch.log(RemovalAbandoned(sketch.state.ledger.position, group, REJECTED, (), ()))


@pytest.mark.parametrize(
    ("event", "local", "expected"),
    [
        ("add", False, 19),
        ("add", True, 10),
        ("rejected add", False, 10),
        ("failure", False, 12),
        ("failure", True, 10),
    ],
)
def test_what_happens_in_another_group_pauses_scale_down_unless_delays_are_local(
    event, local, expected
):
    sketch = idle_node(scale_down_delay_type_local=local)
    sketch.add_group("b", 1, minimum=1)
    sketch.watch(9)
    if event == "failure":
        fail_removal_in_b(sketch)
    else:
        scale_up_b(sketch, event)
    assert minutes_until_removed(sketch) == expected


def test_a_group_whose_removals_keep_failing_pauses_the_others_once():
    sketch = idle_node()
    sketch.add_group("b", 1, minimum=1)
    sketch.watch(9)
    for _ in range(5):
        fail_removal_in_b(sketch)
        sketch.watch(2)
    assert sketch.victims() == ["a0"]


def test_a_removal_pauses_the_next():
    sketch = idle_node(scale_down_delay_after_delete="7m")
    sketch.watch(1).add_group("b", 1)
    assert minutes_until_removed(sketch) == 10
    assert minutes_until_removed(sketch, "b0") == 17


def test_a_node_that_was_spared_is_left_alone_for_the_recheck_timeout():
    sketch = idle_node(unremovable_node_recheck_timeout="8m").watch(10)
    [(decision, removal)] = sketch.state.ledger.changes.removals.items()
    cause = PodArrived("ns/job", "a0")
    sketch.log(VictimSpared(decision, removal.group, "ns/a0", "a0", cause))
    sketch.log(RemovalAbandoned(decision, removal.group, cause, (), ()))
    assert sketch.watch(7).reason("a0").cause == cause
    assert sketch.watch(1).verdict("a0") == "unneeded"


def drains(count, **settings):
    sketch = Sketch(**settings)
    sketch.add_group("a", count)
    sketch.add_group("spare", 1, minimum=1)
    sketch.add_pods("web", *(f"a{index}" for index in range(count)))
    return sketch


@pytest.mark.parametrize(
    ("settings", "victims", "flag"),
    [
        ({}, ["e0", "e1", "a0"], "max-drain-parallelism"),
        ({"max_drain_parallelism": 2}, ["e0", "e1", "a0", "a1"], "max-drain-parallelism"),
        ({"max_scale_down_parallelism": 1}, ["e0"], "max-scale-down-parallelism"),
    ],
)
def test_parallelism_counts_the_removals_under_way(settings, victims, flag):
    sketch = drains(3, **settings)
    sketch.add_group("e", 2)
    assert sketch.watch(10).watch(1).victims() == victims
    assert sketch.reason("a2").flag == flag


def test_a_node_that_has_been_drained_no_longer_counts_as_a_drain():
    sketch = drains(2).watch(10)
    sketch.remove_pod("ns/web-0")
    assert sketch.settle().victims() == ["a0", "a1"]


@pytest.mark.parametrize(("allowed", "victims"), [(1, ["a0"]), (2, ["a0", "a1"])])
def test_drains_at_the_same_time_share_a_budget(allowed, victims):
    sketch = drains(3, max_drain_parallelism=3)
    sketch.add_budget("web", "web", allowed)
    assert sketch.watch(10).victims() == victims
    assert sketch.reason("a2").draining == tuple(victims)


def test_a_drain_that_someone_else_began_draws_on_the_budget_too():
    sketch = drains(2)
    sketch.add_budget("web", "web", 1)
    sketch.change(Machine, "ns/a0", deleting=START)
    assert sketch.watch(10).verdict("a1") == "BudgetInUse"


def test_a_node_keeps_its_timer_while_our_drain_has_spent_its_budget():
    sketch = drains(2)
    sketch.add_budget("web", "web", 1)
    sketch.watch(10).remove_pod("ns/web-0")
    sketch.change(Budget, "ns/web", allowed=0)
    assert sketch.watch(1).victims() == ["a0"]
    sketch.change(Budget, "ns/web", allowed=1)
    assert sketch.settle().victims() == ["a0", "a1"]


def test_soft_taints_come_in_batches_and_writes_that_failed_are_not_hammered():
    sketch = Sketch(max_bulk_soft_taint_count=2)
    sketch.add_group("a", 3)
    [decision] = sketch.settle().state.ledger.changes.cleanups
    sketch.log(ChoreFinished(decision, (), REJECTED))
    batch = SoftTaintsDecided(("a0", "a1"), ())
    assert sketch.watch(2).decided(SoftTaintsDecided) == [batch]
    assert sketch.watch(1).decided(SoftTaintsDecided) == [batch, batch]


@pytest.mark.parametrize("settings", [{"max_bulk_soft_taint_count": 0}, {"dry_run": True}])
def test_soft_taints_can_be_turned_off(settings):
    sketch = idle_node(**settings).watch(10)
    assert sketch.victims() == ["a0"]
    assert not sketch.decided(SoftTaintsDecided)
