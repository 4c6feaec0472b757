"""An error in Capstan's own code costs only the object that it is raised on.

Each test plants one. The `autoscaler` fixture then holds the log to an exact replay.
"""

import asyncio
from datetime import timedelta

import pytest

from controller.acting import actors, nodes
from controller.acting.removal import lowering
from controller.audit.replay import replay
from controller.model import codec
from controller.model.events.faults import SetAside
from controller.model.events.groups import GroupAssessed
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import ScaleUpDecided, ScaleUpDeclined
from controller.model.events.traces import ChoreFinished, SoftTaintsDecided
from controller.model.facts.groups import Group, Unreadable
from controller.model.reasons.faults import InternalError
from controller.planning.disruption.utilization import Utilization
from controller.planning.scale_up import binpacking
from controller.planning.snapshot import cluster
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.templates.template import Template
from controller.reporting.event_recorder import EventRecorder
from controller.runtime import journal, maintenance
from controller.scheduling.prefilter import PreFilter
from controller.simulation import kinds
from controller.simulation.documents import dig
from controller.state import growth_fold
from controller.state.checkpoint import dump_state, load_state
from controller.status import groups
from store.reader import LogReader
from tests.audit.test_cut_short import first_outcome
from tests.planning.disruption.sketch import Sketch
from tests.planning.scale_up.outcomes import blockers_by_group, why_declined
from tests.service import Replica, kubernetes_events
from tests.world import minutes, name_of, sizes

virtual = pytest.mark.virtual_time


@pytest.fixture
def no_own_errors():
    """Here they are expected."""


@pytest.fixture
async def service(world, tmp_path):
    made = Replica(world, tmp_path)
    yield made
    await made.kill()


@pytest.fixture
def plant(monkeypatch):
    """Makes a function raise whenever `condition` holds of its arguments. Returns the cure."""

    def planted(owner, name, condition):
        original, cured = getattr(owner, name), []

        def raising(*arguments, **options):
            if not cured and condition(*arguments):
                raise ZeroDivisionError("planted")
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, raising)
        return lambda: cured.append(True)

    return planted


def set_aside(autoscaler):
    return {(event.kind, name_of(event.key)) for event in autoscaler.events(SetAside)}


async def traces(world):
    """Our hooks, pauses and fences."""
    objects = await world.find(kinds.MACHINES) + await world.find(kinds.MACHINE_DEPLOYMENTS)
    notes = [item for each in objects for item in dig(each, "metadata.annotations", {}).items()]
    taints = [
        taint["key"] for node in await world.nodes() for taint in dig(node, "spec.taints", [])
    ]
    found = [key for key, value in notes if "capstan" in key + value]
    return found + [key for key in taints if key.startswith("ToBeDeleted")]


async def two_groups(world, replicas=0):
    for name in ("bad", "good"):
        await world.add_group(name, replicas=replicas)


@virtual
@pytest.mark.parametrize(
    ("owner", "function", "condition"),
    [
        (NodeGroup, "slots", lambda group, _: group.key.endswith("bad")),
        (Template, "named", lambda template, _: template.node.key.endswith("bad")),
    ],
    ids=["always", "only for a pod"],
)
async def test_a_group_that_planning_fails_on_leaves_its_pods_to_another(
    world, autoscaler, plant, owner, function, condition
):
    await two_groups(world)
    plant(owner, function, condition)
    await autoscaler.start()
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(3))

    assert await world.running_pods("web")
    assert await sizes(world) == {"bad": 0, "good": 1}
    assert set_aside(autoscaler) == {("group", "bad")}
    [told, *_] = autoscaler.events(GroupAssessed)
    assert "ZeroDivisionError at test_own_errors.py" in told.describe()


@virtual
@pytest.mark.parametrize(("boot_seconds", "second"), [(300, 0), (3000, 1)], ids=["kept", "broken"])
async def test_the_promise_of_a_group_that_is_set_aside_holds_until_its_deadline(
    world, autoscaler, plant, boot_seconds, second
):
    await world.add_group("bad", boot_seconds=boot_seconds)
    await world.add_group("good", node_cpu="5")
    plant(NodeGroup, "slots", lambda group, _: group.key.endswith("bad") and group.record.raised)
    await autoscaler.start()
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(2))
    assert autoscaler.events(SetAside)[0].ignored
    assert await sizes(world) == {"bad": 1, "good": 0}

    await world.scale_workload("web", 2)
    await autoscaler.run_for(minutes(2))
    assert await sizes(world) == {"bad": 1, "good": 1}

    await autoscaler.run_for(minutes(14))
    assert await sizes(world) == {"bad": 1, "good": 1 + second}
    assert len(await world.running_pods("web")) == 2


@virtual
async def test_a_pod_that_needs_a_group_which_is_set_aside_is_told_so(world, autoscaler, plant):
    await world.add_group("bad", node_cpu="16")
    await world.add_group("good")
    plant(NodeGroup, "slots", lambda group, _: group.key.endswith("bad"))
    await autoscaler.start()
    await world.add_workload("huge", cpu="9")
    await autoscaler.run_for(minutes(0.5))
    assert blockers_by_group(autoscaler, "huge")["bad"].code == "InternalError"


@virtual
async def test_a_what_if_and_a_checkpoint_take_the_error_as_the_controller_did(
    world, autoscaler, plant
):
    await two_groups(world)
    plant(NodeGroup, "slots", lambda group, _: group.key.endswith("bad"))
    await autoscaler.start()
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(4))
    state = autoscaler.state
    assert load_state(dump_state(state)).ledger == state.ledger

    await autoscaler.kill()
    longer = {"max_node_startup_time": timedelta(hours=1)}
    with LogReader(autoscaler.store) as log:
        result = replay(log, amend=lambda recorded: recorded.model_copy(update=longer))
    assert result.probes
    assert not result.differences


@virtual
@pytest.mark.parametrize("kind", ["Pod", "Shape"])
async def test_a_fact_that_cannot_be_encoded_makes_only_its_object_unreadable(
    world, autoscaler, plant, kind
):
    await world.add_group("workers")
    await autoscaler.start()
    name = f"unencodable-{kind.lower()}"
    encoder = (codec, "_fields_of_pod") if kind == "Pod" else (codec._adapter(kind), "dump_json")
    plant(*encoder, lambda fact: name in repr(fact))
    await world.add_pod(name)
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(2))

    assert await world.running_pods("web")
    found = autoscaler.events(Unreadable)[0]
    assert name_of(found.key) == name
    assert "ZeroDivisionError" in found.problem


@virtual
async def test_a_checkpoint_that_cannot_be_made_is_tried_again(
    world, autoscaler, plant, monkeypatch, caplog
):
    monkeypatch.setattr(maintenance, "FEWEST_EVENTS_PER_CHECKPOINT", 1)
    cure = plant(journal, "dump_in_pieces", lambda _: True)
    await world.add_group("workers")
    await autoscaler.start()
    await autoscaler.run_for(minutes(2))
    await world.add_workload("web", cpu="3")
    await autoscaler.until(ScaleUpDecided)
    assert "Upkeep of the log failed" in caplog.text
    assert not autoscaler.controller.journal.checkpointed

    cure()
    await autoscaler.run_for(minutes(2))
    assert autoscaler.controller.journal.checkpointed


@virtual
@pytest.mark.parametrize("replicas", [1, 8])
async def test_pods_that_planning_fails_on_hold_up_no_others(world, autoscaler, plant, replicas):
    await world.add_group("workers")
    await autoscaler.start()
    plant(binpacking, "_rank", lambda shape, _: shape.labels["app"] == "odd")
    await world.add_workload("odd", replicas=replicas, cpu="9")
    await world.add_workload("web", cpu="4")
    await autoscaler.run_for(minutes(3))

    assert await sizes(world) == {"workers": 1}
    assert {kind for kind, _ in set_aside(autoscaler)} == {"pod" if replicas == 1 else "shape"}
    assert autoscaler.events(ScaleUpDecided)[0].pods[0].workload.endswith("/web")
    assert why_declined(autoscaler, "odd").code == "InternalError"


@virtual
async def test_no_real_node_has_the_name_of_one_that_is_tried_on_paper(world, autoscaler):
    await world.add_node("new", node_cpu="1")
    await world.add_group("workers")
    await autoscaler.start()
    await world.add_pod("web", cpu="3")
    await autoscaler.until(ScaleUpDecided)
    assert not set_aside(autoscaler)


def test_replay_need_not_meet_the_error_again():
    sketch = Sketch()
    sketch.add_group("a", 2)
    reason = InternalError("planning", "KeyError at plan.py:1")
    sketch.log(SetAside("group", "MachineDeployment/ns/a", reason, ignored=True))
    assert sketch.settle().reason("a0") == reason
    assert sketch.watch(1).verdict("a0") == "unneeded"


@virtual
async def test_a_node_that_planning_fails_on_stays_while_the_others_go(world, autoscaler, plant):
    await world.add_group("workers", replicas=3)
    odd = (await world.node_names("workers"))[1]
    plant(Utilization, "of", lambda _, node: node.key == odd)
    await autoscaler.start()
    await autoscaler.run_for(minutes(15))

    assert await world.node_names("workers") == [odd]
    assert set_aside(autoscaler) == {("node", odd)}
    assert len(autoscaler.events(SetAside)) <= 5, "each period is longer than the last"


@virtual
async def test_a_pod_that_cannot_be_moved_on_paper_keeps_only_its_node(world, autoscaler, plant):
    await world.add_group("workers", replicas=3)
    odd = (await world.node_names("workers"))[0]
    await world.add_workload("odd", on=[odd])
    plant(PreFilter, "_prepare", lambda _, pod, shape: pod.node == odd)
    await autoscaler.start()
    await autoscaler.run_for(minutes(15))

    assert await world.node_names("workers") == [odd]


@virtual
@pytest.mark.parametrize("culprit", ["group", "cluster"])
async def test_what_a_crash_left_comes_off_though_planning_fails(world, autoscaler, plant, culprit):
    await world.add_group("workers", replicas=1)
    await autoscaler.start()
    await autoscaler.until(RemovalDecided)

    async def is_hooked():
        return any("hook" in trace for trace in await traces(world))

    await world.until(is_hooked)
    await autoscaler.kill()
    if culprit == "group":
        plant(NodeGroup, "slots", lambda *_: True)
    else:
        plant(cluster, "pair", lambda _: True)
    await autoscaler.restart(lose_log=True)
    await autoscaler.run_for(minutes(4))

    assert {kind for kind, _ in set_aside(autoscaler)} == {culprit}
    assert await traces(world) == []


@virtual
async def test_a_scale_up_whose_actor_fails_goes_to_another_group(world, autoscaler, plant):
    await world.add_group("bad")
    await world.add_group("good", node_cpu="16")
    plant(actors, "raise_replicas", lambda _, resize: resize.intent.group.endswith("bad"))
    await autoscaler.start()
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(3))

    assert await sizes(world) == {"bad": 0, "good": 1}
    assert set_aside(autoscaler) == {("group", "bad")}


@virtual
async def test_a_removal_whose_actor_fails_is_released_and_tried_again(world, autoscaler, plant):
    await two_groups(world, replicas=1)
    cure = plant(lowering, "_lower", lambda work, *_: work.removal.group.endswith("bad"))
    await autoscaler.start()
    await autoscaler.until(SetAside)
    assert await traces(world)
    await autoscaler.run_for(minutes(4))
    assert await traces(world) == []
    assert await sizes(world) == {"bad": 1, "good": 0}
    assert first_outcome(autoscaler, RemovalDecided).startswith("given up, because")

    cure()
    await autoscaler.run_for(minutes(30))
    assert await sizes(world) == {"bad": 0, "good": 0}


@virtual
async def test_a_cleanup_that_fails_is_not_repeated_without_pause(world, autoscaler, plant):
    await world.add_group("workers", replicas=1)
    plant(nodes, "place", lambda *_: True)
    await autoscaler.start()
    await autoscaler.run_for(minutes(8))

    assert autoscaler.events(ChoreFinished)[0].failure.code == "InternalError"
    assert len(autoscaler.events(SoftTaintsDecided)) <= 3


@virtual
async def test_an_event_that_the_fold_fails_on_stops_no_start(world, plant, autoscaler):
    # In this order of fixtures, the error is still there when the log is verified.
    await two_groups(world)

    def is_odd(growth, view, entry, settings):
        return isinstance(entry.event, Group) and entry.event.key.endswith("bad")

    plant(growth_fold, "observe", is_odd)
    await autoscaler.start()
    await autoscaler.restart()
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(3))

    assert await sizes(world) == {"bad": 0, "good": 1}
    [event] = autoscaler.events(SetAside)
    assert (name_of(event.key), event.reason.stage) == ("bad", "recording")
    assert len(autoscaler.entries) < 200


@virtual
async def test_a_decision_that_the_fold_fails_on_is_not_made_over_and_over(
    world, plant, autoscaler
):
    await two_groups(world)
    plant(growth_fold, "conclude", lambda *given: isinstance(given[2].event, ScaleUpDeclined))
    await autoscaler.start()
    await world.add_workload("huge", cpu="9")
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(5))

    assert await world.running_pods("web")
    assert len(autoscaler.events(ScaleUpDeclined)) <= 4


@virtual
async def test_a_node_that_a_cleanup_fails_on_holds_up_no_other(world, autoscaler, plant):
    odd, other = sorted(await world.add_group("workers", replicas=2))
    plant(nodes, "place", lambda api, name, *_: name == odd)
    await autoscaler.start()
    await autoscaler.run_for(minutes(1))
    assert await world.taint_keys(other)


def problems(service):
    return [name for name, count in service.metrics().items() if "InternalError" in name and count]


@virtual
@pytest.mark.parametrize(
    ("owner", "function", "condition", "effect"),
    [
        (NodeGroup, "slots", lambda group, _: group.key.endswith("bad"), "CannotGrow"),
        (binpacking, "_rank", lambda *_: True, "PodWaiting"),
        (Utilization, "of", lambda _, node: node.key.startswith("bad"), "Misconfigured"),
        (cluster, "pair", lambda _: True, "ClusterUnhealthy"),
        (groups, "count_members", lambda group, _: group.key.endswith("bad"), "Misconfigured"),
    ],
    ids=["group", "pod", "node", "cluster", "report"],
)
async def test_it_gets_a_warning_an_event_and_a_metric(
    world, service, plant, caplog, owner, function, condition, effect
):
    await two_groups(world, replicas=1)
    await world.add_pod("huge", cpu="9")
    plant(owner, function, condition)
    await service.start()
    await asyncio.sleep(30)

    assert any(f"effect={effect}" in name for name in problems(service))
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert any("Report the bug" in warning for warning in warnings)
    told = [event for event in await kubernetes_events(service.api) if event["type"] == "Warning"]
    assert any("an error of its own" in event["message"] for event in told)


@virtual
async def test_an_event_that_cannot_be_announced_holds_up_no_other(world, service, plant):
    await world.add_group("workers")
    plant(EventRecorder, "_deliver", lambda _, key, series: key.involved.ref.name == "odd")
    await service.start()
    await world.add_pod("odd", cpu="9")
    await asyncio.sleep(5)
    await world.add_pod("web", cpu="3")
    await world.until_running("web", 1)

    told = await kubernetes_events(service.api, "TriggeredScaleUp")
    assert [event["involvedObject"]["name"] for event in told] == ["web"]
