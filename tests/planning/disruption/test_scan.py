"""Which nodes are unneeded together, and where their pods would go."""

import pytest

from controller.model.events.lifecycle import Scope
from controller.model.events.scale_down import NodeKept, NodeUnneeded, Relocation
from controller.model.facts.groups import Group
from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from controller.model.facts.pods import HostPort, Pod
from controller.planning.disruption import scan
from controller.planning.plan import plan
from controller.state.checkpoint import dump_state, load_state
from tests.planning.disruption.sketch import START, Sketch, selecting
from tests.world import minutes


@pytest.fixture
def room_for_one():
    """a0 has a pod of 1 CPU, and a1 has room for just one such pod."""
    sketch = Sketch()
    sketch.add_group("a", 3)
    sketch.add_pods("load", "a1", cpu=2500)
    sketch.add_pods("full", "a2", cpu=4000)
    sketch.add_pods("web", "a0", cpu=1000)
    return sketch


def test_a_finding_says_when_the_node_may_go_and_where_its_pods_would(room_for_one):
    [finding] = room_for_one.watch(5).decided(NodeUnneeded)
    assert finding.relocations == (Relocation("ns/web-0", "a1"),)
    assert finding.describe() == (
        "Node a0 is unneeded since 2030-01-01 00:00:00 UTC and may go at 2030-01-01 00:10:00 UTC: "
        "its 1 pod would fit on a1"
    )


def test_the_same_room_is_not_promised_twice():
    sketch = Sketch()
    sketch.add_group("a", 2, {"cpu": 2000})
    sketch.add_group("b", 1, minimum=1)
    sketch.add_pods("load", "b0", cpu=3000)
    sketch.add_pods("web", "a0", "a1", cpu=1000)
    sketch.settle()
    assert list(sketch.timers) == ["a0"]
    assert sketch.verdict("a1") == "NoPlaceForPod"


def test_a_node_that_takes_anothers_pods_stays():
    sketch = Sketch()
    sketch.add_group("a", 3)
    sketch.add_pods("web", "a1", "a2")
    sketch.settle()
    assert list(sketch.timers) == ["a0", "a1"]
    assert sketch.reason("a2").explain() == "its room is needed for pod ns/web-0 of node a1"


def test_pods_go_to_a_node_that_has_to_stay_anyway():
    sketch = Sketch()
    sketch.add_group("a", 3)
    sketch.add_pods("bare", "a0", controller="")
    sketch.add_pods("web", "a1", "a2", cpu=500)
    assert list(sketch.settle().timers) == ["a1", "a2"]


@pytest.mark.parametrize(
    ("pod", "shape", "verdict"),
    [
        ({}, {}, "NoPlaceForPod"),
        ({"unschedulable": "no room", "nominated": "a1"}, {}, "NoPlaceForPod"),
        ({"gated": True}, {}, "unneeded"),
        ({}, {"priority": -11}, "unneeded"),
    ],
)
def test_a_pending_pod_has_first_claim_on_the_room(room_for_one, pod, shape, verdict):
    room_for_one.add_pods("new", "", cpu=1000, **shape)
    room_for_one.change(Pod, "ns/new-0", **pod)
    assert room_for_one.settle().verdict("a0") == verdict


def test_a_pending_pod_that_fits_only_on_an_unneeded_node_ends_its_timer(room_for_one):
    room_for_one.watch(9).add_pods("new", "", cpu=2000)
    assert room_for_one.watch(5).verdict("a0") == "RoomNeeded"
    assert not room_for_one.victims()


def test_pods_of_a_node_being_drained_have_first_claim_on_the_room(room_for_one):
    room_for_one.remove_pod("ns/full-0")
    room_for_one.add_pods("leaving", "a2", cpu=1000)
    room_for_one.change(Machine, "ns/a2", deleting=START)
    assert room_for_one.settle().verdict("a0") == "NoPlaceForPod"


@pytest.mark.parametrize(
    ("kind", "key", "fields"),
    [
        (Node, "a1", {"cordoned": True}),
        (Node, "a1", {"ready": False}),
        (Machine, "ns/a1", {"deleting": START}),
    ],
)
def test_pods_go_only_to_nodes_that_can_take_them_now(room_for_one, kind, key, fields):
    room_for_one.change(kind, key, **fields)
    assert "a0" not in room_for_one.settle().timers


def test_a_node_that_is_only_promised_takes_no_evicted_pod():
    sketch = Sketch()
    sketch.add_group("a", 1)
    sketch.add_pods("web", "a0")
    sketch.change(Group, "MachineDeployment/ns/a", replicas=2)
    assert sketch.settle().verdict("a0") == "NoPlaceForPod"


@pytest.mark.parametrize(("preempts", "verdict"), [(True, "unneeded"), (False, "NoPlaceForPod")])
def test_expendable_pods_make_way_for_pods_that_preempt(preempts, verdict):
    sketch = Sketch()
    sketch.add_group("a", 1)
    sketch.add_group("b", 1, minimum=1)
    sketch.add_pods("filler", "b0", cpu=4000, priority=-11)
    sketch.add_pods("web", "a0", preempts=preempts)
    assert sketch.settle().verdict("a0") == verdict


def test_a_refusal_names_the_pod_and_the_commonest_objection(room_for_one):
    room_for_one.add_pods("picky", "a0", node_selector=selecting(disk="ssd"))
    reason = room_for_one.settle().reason("a0")
    assert (reason.pod, reason.nodes, reason.cause.code) == ("ns/picky-0", 2, "LabelMissing")


def test_a_pod_that_fits_nowhere_does_not_condemn_its_like_on_another_node():
    sketch = Sketch()
    sketch.add_group("a", 2)
    sketch.add_pods("web", "a0", "a1", cpu=1000)
    sketch.change(Node, "a1", cordoned=True)
    assert list(sketch.settle().timers) == ["a1"]


def test_a_node_without_a_place_for_its_pod_is_left_alone_for_the_recheck_timeout(room_for_one):
    room_for_one.add_pods("brief", "a1", cpu=1000)
    room_for_one.settle().remove_pod("ns/brief-0")
    assert room_for_one.watch(4.5).verdict("a0") == "NoPlaceForPod"
    assert room_for_one.watch(0.5).verdict("a0") == "unneeded"


def test_a_search_that_fails_again_is_repeated_once_in_each_recheck_timeout(room_for_one):
    room_for_one.add_pods("brief", "a1", cpu=1000)
    room_for_one.watch(6).remove_pod("ns/brief-0")
    assert room_for_one.watch(3.5).verdict("a0") == "NoPlaceForPod"
    assert room_for_one.plan().next_deadline == START + minutes(10)
    assert room_for_one.watch(0.5).verdict("a0") == "unneeded"


def test_it_is_judged_at_once_when_that_pod_goes(room_for_one):
    room_for_one.add_pods("picky", "a0", node_selector=selecting(disk="ssd"))
    room_for_one.settle().remove_pod("ns/picky-0")
    assert room_for_one.settle().verdict("a0") == "unneeded"


@pytest.mark.parametrize(
    ("settings", "minimum", "verdict"),
    [
        ({}, 2, "AtMinimum"),
        ({"cores_total": "5:100"}, 0, "TotalAtMinimum"),
        ({"memory_total": "32:100"}, 0, "TotalAtMinimum"),
        ({"gpu_total": ["nvidia.com/gpu:2:8"]}, 0, "TotalAtMinimum"),
    ],
)
def test_no_more_nodes_are_unneeded_than_the_minimums_allow(settings, minimum, verdict):
    sketch = Sketch(**settings)
    sketch.add_group("a", 4, {"nvidia.com/gpu": 1}, minimum=minimum)
    assert sketch.watch(30).victims() == ["a0", "a1"]
    assert sketch.verdict("a2") == sketch.verdict("a3") == verdict


def test_the_larger_of_similar_groups_shrinks_first():
    sketch = Sketch(cores_total="16:100")
    sketch.add_group("a", 2)
    sketch.add_group("b", 4)
    sketch.add_group("c", 1)
    assert sorted(sketch.watch(10).victims()) == ["a0", "b0", "b1"]


def test_an_empty_node_goes_before_a_used_one_and_a_less_used_before_a_more_used():
    sketch = Sketch()
    sketch.add_group("a", 3, minimum=1)
    sketch.add_pods("larger", "a0", cpu=900)
    sketch.add_pods("smaller", "a1", cpu=500)
    assert list(sketch.settle().timers) == ["a2", "a1"]


@pytest.fixture
def crowd(monkeypatch):
    """More nodes than fit in a slice. Only the last can go."""
    monkeypatch.setattr(scan, "NODES_PER_SLICE", 10)
    sketch = Sketch()
    sketch.add_group("a", 35)
    sketch.add_pods("port", *(f"a{index}" for index in range(1, 35)), host_ports=(HostPort(80),))
    sketch.add_pods("port-too", "a0", cpu=500, host_ports=(HostPort(81),))
    return sketch


def test_a_scan_in_slices_comes_to_every_node_and_each_slice_replays(crowd):
    cursors = [0]
    while len(cursors) == 1 or cursors[-1]:
        restored = load_state(dump_state(crowd.state))
        result = crowd.plan(cursors[-1])
        assert plan(restored, crowd.settings, crowd.now, Scope.ALL, cursors[-1]) == result
        cursors += [] if result.next_cursor is None else [result.next_cursor]
    assert cursors == [0, 10, 20, 30, 0]
    judged = [*crowd.decided(NodeKept), *crowd.decided(NodeUnneeded)]
    assert sorted(verdict.node for verdict in judged) == sorted(crowd.state.view.nodes)


def test_only_so_many_timers_run_at_once(monkeypatch):
    monkeypatch.setattr(scan, "MOST_UNNEEDED_NODES", 2)
    sketch = Sketch()
    sketch.add_group("a", 3)
    assert sketch.settle().verdict("a2") == "EnoughUnneeded"
    assert sketch.watch(10).verdict("a2") == "unneeded"


def test_a_pod_with_a_dra_claim_is_never_moved():
    sketch = Sketch()
    sketch.add_group("a", 2)
    sketch.add_pods("base", "a0", cpu=3000)
    sketch.add_pods("training", "a1", uses_dra=True)
    assert sketch.watch(11).victims() == []
    assert sketch.verdict("a1") == "NoPlaceForPod"


@pytest.mark.parametrize(
    ("is_stranded", "load", "later", "verdict"),
    [
        (False, 2500, 0, "unneeded"),
        (True, 2500, 0, "MayBeCrowdedOut"),
        (True, 2100, 0, "unneeded"),
        (True, 2500, 180, "unneeded"),
    ],
)
def test_after_a_pod_was_stranded_its_like_moves_only_in_any_order(
    is_stranded, load, later, verdict
):
    sketch = Sketch()
    sketch.add_group("a", 4)
    sketch.add_pods("load", "a1", "a2", "a3", cpu=load)
    sketch.add_pods("large", "a0", cpu=1500)
    sketch.add_pods("small", "a0", cpu=300)
    assert sketch.watch(10).victims() == ["a0"]
    if is_stranded:
        sketch.log(Pod("ns/large-1", "uid", "large", START, unschedulable="no room"))
        sketch.remove_pod("ns/large-1")

    sketch.add_group("b", 1)
    for name in ("large", "small"):
        sketch.change(Pod, f"ns/{name}-0", node="b0")
    sketch.now += minutes(later)

    sketch.settle()
    assert ("unneeded" if "b0" in sketch.timers else sketch.verdict("b0")) == verdict
