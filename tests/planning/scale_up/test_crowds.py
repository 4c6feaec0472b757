"""What a pass costs, counted in calls."""

from cProfile import Profile

import pytest

from controller.model.events.scale_up import ScaleUpDecided, ScaleUpDeclined
from controller.model.facts.groups import Declaration, Group
from controller.planning.scale_up import planner
from controller.scheduling.sandbox import Sandbox
from controller.state.checkpoint import dump_state, load_state
from tests.benchmarks.crowds import (
    BY_HOST,
    CROWDS,
    add_empty_group,
    add_pending,
    one_pass,
    pods_that_fit_no_group,
)
from tests.planning.disruption.sketch import GIB, Sketch
from tests.world import name_of


def calls(sketch):
    with Profile() as profile:
        decisions = one_pass(sketch)
    return sum(entry.callcount for entry in profile.getstats()), decisions


def bought(decisions):
    return [each for each in decisions if isinstance(each, ScaleUpDecided)]


@pytest.mark.parametrize("crowd", CROWDS)
def test_work_grows_with_the_pods_and_not_with_their_square(crowd):
    few, many = CROWDS[crowd](30), CROWDS[crowd](180)
    (little, _), (much, decisions) = calls(few), calls(many)
    assert sum(len(intent.pods) for intent in bought(decisions)) == 180
    assert much / little < 9

    (little, _), (much, decisions) = calls(few), calls(many)
    assert not bought(decisions)
    assert much / little < 9


def test_a_pod_is_not_tried_again_on_a_group_that_has_not_changed(monkeypatch):
    sketch = pods_that_fit_no_group(10).settle()
    tried, local_blocker = [], Sandbox.local_blocker
    monkeypatch.setattr(
        Sandbox, "local_blocker", lambda *given: tried.append(given) or local_blocker(*given)
    )
    assert (one_pass(sketch), tried) == ((), [])

    large = Declaration({"cpu": 16_000, "memory": 16 * GIB})
    sketch.change(Group, "MachineDeployment/ns/g3", declaration=large)
    [intent] = bought(one_pass(sketch))
    assert (name_of(intent.group), len(intent.pods)) == ("g3", 10)


def test_what_is_remembered_changes_no_decision():
    sketch = pods_that_fit_no_group(6).settle()
    sketch.change(Group, "MachineDeployment/ns/g0", pause="")
    add_empty_group(sketch, "large", cpu=9002, maximum=1)
    fresh = Sketch()
    fresh.state = load_state(dump_state(sketch.state))
    for _ in range(3):
        assert one_pass(sketch) == one_pass(fresh)


def test_blockers_beyond_a_pass_follow_in_the_next(monkeypatch):
    monkeypatch.setattr(planner, "MOST_BLOCKERS_LOGGED", 30)
    sketch = pods_that_fit_no_group(10)
    told = [sum(isinstance(d, ScaleUpDeclined) for d in one_pass(sketch)) for _ in range(5)]
    assert told == [3, 3, 3, 1, 0]


def test_a_crowd_that_shares_no_node_gets_small_ones():
    sketch = Sketch()
    add_empty_group(sketch, "small", cpu=1000)
    add_empty_group(sketch, "large", cpu=64_000)
    for index in range(1501):
        add_pending(sketch, f"crowd{index}", cpu=900, anti_affinity=(BY_HOST,))
    assert [name_of(intent.group) for intent in bought(one_pass(sketch))] == ["small"]
