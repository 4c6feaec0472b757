"""What happens when the cluster changes, or answers badly, in the middle of a removal."""

import asyncio
from functools import partial

import pytest

from controller.kube.resources import NODES
from controller.model.events.promises import CapacityAdopted
from controller.model.events.removal import (
    MachineRemoved,
    RemovalAbandoned,
    RemovalHalted,
    RemovalStepTaken,
    Step,
    VictimSpared,
)
from controller.model.names import FENCE_TAINT
from controller.model.reasons.disruption import ObjectUnreadable, OptedOut, PausedObject
from controller.model.reasons.limits import Paused
from controller.model.reasons.promises import IntentTooOld, Superseded
from controller.model.reasons.removal import (
    DeletedBySomeoneElse,
    MarkedBySomeoneElse,
    PodArrived,
    ShuttingDown,
    SplitNeedsNewerClusterApi,
)
from controller.simulation import names
from controller.simulation.documents import dig, name_of
from controller.simulation.kinds import MACHINE_SETS, MACHINES
from controller.simulation.provider import BootFault
from tests.acting.removal.rig import (
    NO_CHOOSING,
    after_our,
    kill_after,
    order_removal,
    our_writes,
    resizes,
    rigged,
    traces,
)
from tests.simulation.removal_situations import GROUP, SITUATIONS, Outcome, prepare
from tests.simulator import v1beta1
from tests.world import minutes

pytestmark = pytest.mark.virtual_time

UNTOUCHED = Outcome(victim_gone=False)
REPLACED = Outcome(created=1)
KEEP = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


async def begin(world, autoscaler, situation="steady", settings=(), **options):
    trial = await prepare(world, SITUATIONS[situation], **options)
    await autoscaler.start(**NO_CHOOSING, **dict(settings))
    return trial


async def given_up(world, autoscaler, trial, outcome=UNTOUCHED):
    abandoned = await autoscaler.until(RemovalAbandoned)
    await autoscaler.run_for(minutes(3))
    assert await trial.outcome() == outcome
    assert await traces(world) == []
    return abandoned.reason


async def removed(world, autoscaler, trial):
    await autoscaler.until(MachineRemoved)
    await autoscaler.run_for(minutes(3))
    assert await trial.outcome() == Outcome()
    assert resizes(world, world.groups[GROUP].kind) == [(4, 3)]
    assert await traces(world) == []


async def test_a_steady_group_takes_six_writes_and_no_pause(world, autoscaler):
    trial = await begin(world, autoscaler)
    await order_removal(autoscaler, trial.victim)
    await removed(world, autoscaler, trial)

    writes = [f"{write.verb} {write.ref.resource.kind}" for write in our_writes(world)]
    # The last, if any, takes off the copy of the receipt that Cluster API put on the set.
    assert writes[6:] in ([], ["patch MachineSet"])
    assert writes[:6] == [
        "patch Node",
        "patch Machine",
        "delete Machine",
        "patch MachineDeployment",
        "patch Machine",
        "patch MachineDeployment",
    ]
    assert not autoscaler.events(CapacityAdopted)
    assert not autoscaler.state.ledger.changes.removals


async def test_victims_of_two_sets_share_one_pause_and_one_decrement(world, autoscaler):
    trial = await begin(world, autoscaler, "on-delete-new")
    old = next(name for name in await world.machine_names(GROUP) if name != trial.victim)
    await order_removal(autoscaler, trial.victim, old)
    await autoscaler.until(MachineRemoved, 2)
    await autoscaler.run_for(minutes(3))

    assert await trial.outcome() == Outcome(others_gone=1)
    assert old not in await world.machine_names(GROUP)
    assert resizes(world) == [(4, 2)]
    assert sorted(resizes(world, "MachineSet")) == [(1, 0), (3, 2)]


async def test_two_removals_of_one_group_take_turns(world, autoscaler):
    trial = await begin(world, autoscaler, "on-delete-new")
    old = next(name for name in await world.machine_names(GROUP) if name != trial.victim)
    await order_removal(autoscaler, trial.victim)
    await order_removal(autoscaler, old)
    await autoscaler.until(MachineRemoved, 2)

    assert await trial.outcome() == Outcome(others_gone=1)
    assert resizes(world) == [(4, 3), (3, 2)]


@pytest.mark.parametrize("situation", ["steady", "on-delete-new"])
async def test_every_reply_may_be_lost(world, autoscaler, situation):
    trial = await begin(world, autoscaler, situation)
    for kind in ("Node", "Machine", "MachineSet", "MachineDeployment"):
        autoscaler.management.lose_reply(kind=kind, times=None)
    await order_removal(autoscaler, trial.victim)
    await removed(world, autoscaler, trial)


@pytest.mark.parametrize("lagging", ["Machine", "MachineSet", "MachineDeployment"])
@pytest.mark.parametrize("whose", ["ours", "Cluster API's"])
@pytest.mark.parametrize("situation", ["steady", "on-delete-new"])
async def test_any_watch_may_lag(world, autoscaler, situation, whose, lagging):
    trial = await begin(world, autoscaler, situation)
    connection = autoscaler.management if whose == "ours" else world.cluster_api_connection
    connection.lag(lagging, 25)
    await order_removal(autoscaler, trial.victim)
    await removed(world, autoscaler, trial)
    assert not autoscaler.events(CapacityAdopted)


@pytest.mark.parametrize(
    ("arrival", "code"),
    [
        (lambda w, node: w.add_workload("job", on=[node], annotations=KEEP), "PodBlocks"),
        (lambda w, node: w.add_pod("bare", on=node), "PodBlocks"),
        (lambda w, node: w.add_workload("web", on=[node]), PodArrived.__name__),
        (
            lambda w, node: w.annotate(
                NODES, node, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"
            ),
            OptedOut.__name__,
        ),
    ],
    ids=["not-safe-to-evict", "bare", "movable", "opt-out"],
)
@pytest.mark.parametrize("after", ["Node", "Machine"], ids=["after-fence", "after-hooks"])
async def test_what_arrives_after_the_decision_keeps_the_node(
    world, autoscaler, arrival, code, after
):
    trial = await begin(world, autoscaler)
    after_our(autoscaler, "patch", after, partial(arrival, world, trial.victim))
    await order_removal(autoscaler, trial.victim)

    assert (await given_up(world, autoscaler, trial)).code == code


async def test_one_victim_is_spared_and_the_other_goes(world, autoscaler):
    trial = await begin(world, autoscaler)
    busy = (await world.machine_names(GROUP))[0]
    after_our(autoscaler, "patch", "Node", partial(world.add_pod, "bare", on=busy))
    await order_removal(autoscaler, busy, trial.victim)
    await removed(world, autoscaler, trial)

    assert [spared.node for spared in autoscaler.events(VictimSpared)] == [busy]


@pytest.mark.parametrize("after", ["Node", "Machine"], ids=["after-fence", "after-hooks"])
async def test_no_decrement_is_made_for_someone_else_s_deletion(world, autoscaler, after):
    trial = await begin(world, autoscaler)
    after_our(autoscaler, "patch", after, partial(world.delete, MACHINES, trial.victim))
    await order_removal(autoscaler, trial.victim)

    assert await given_up(world, autoscaler, trial, REPLACED) == DeletedBySomeoneElse()
    assert resizes(world) == []


async def test_a_machine_that_is_slow_to_go_absorbs_only_its_own_decrement(world, autoscaler):
    trial = await begin(world, autoscaler)
    await world.hook(trial.victim, "pre-terminate")
    await order_removal(autoscaler, trial.victim)
    await autoscaler.run_for(minutes(5))
    await order_removal(autoscaler, trial.victim)
    await autoscaler.until(RemovalAbandoned)
    await world.hook(trial.victim, "pre-terminate", held=False)

    await removed(world, autoscaler, trial)


@pytest.mark.parametrize(("replicas", "outcome"), [(3, Outcome()), (6, Outcome(created=3))])
async def test_replicas_that_someone_sets_meanwhile_stand(world, autoscaler, replicas, outcome):
    trial = await begin(world, autoscaler)
    after_our(autoscaler, "delete", "Machine", partial(world.scale_group, GROUP, replicas))
    await order_removal(autoscaler, trial.victim)

    assert isinstance(await given_up(world, autoscaler, trial, outcome), Superseded)
    assert await world.replicas(GROUP) == replicas


async def test_a_group_that_becomes_split_after_the_deletion_is_paused_then(world, autoscaler):
    trial = await begin(world, autoscaler, strategy="OnDelete")
    after_our(autoscaler, "delete", "Machine", partial(world.start_rollout, GROUP))
    await order_removal(autoscaler, trial.victim)
    await removed(world, autoscaler, trial)

    assert resizes(world, "MachineSet") == [(4, 3)]


@pytest.mark.parametrize("how", ["annotation", "cluster"])
async def test_nothing_is_written_to_a_paused_group(world, autoscaler, how):
    trial = await begin(world, autoscaler)
    await world.pause(GROUP, how)
    await order_removal(autoscaler, trial.victim)

    assert isinstance(await given_up(world, autoscaler, trial), Paused)
    assert our_writes(world) == []


@pytest.mark.parametrize("resource", [MACHINES, MACHINE_SETS], ids=["machine", "set"])
async def test_nor_for_a_paused_machine_or_set(world, autoscaler, resource):
    trial = await begin(world, autoscaler)
    (owner,) = await world.machine_sets(GROUP)
    name = trial.victim if resource == MACHINES else name_of(owner)
    await world.annotate(resource, name, names.PAUSED, "")
    await order_removal(autoscaler, trial.victim)

    assert isinstance(await given_up(world, autoscaler, trial), PausedObject)
    assert our_writes(world) == []


async def test_a_pause_that_someone_takes_over_is_not_lifted(world, autoscaler):
    trial = await begin(world, autoscaler, "on-delete-new")
    after_our(autoscaler, "patch", "Machine", partial(world.pause, GROUP))
    await order_removal(autoscaler, trial.victim)

    assert await given_up(world, autoscaler, trial) == Paused("annotation")
    assert names.PAUSED in (await world.group(GROUP))["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("verb", "kind", "rule"),
    [
        ("delete", "Machine", '["cluster.x-k8s.io"], resources: ["machines"], verbs: ["delete"]'),
        ("patch", "MachineDeployment", 'resources: ["machinedeployments"], verbs: ["patch"]'),
        ("patch", "Node", '[""], resources: ["nodes"], verbs: ["patch"]'),
    ],
)
async def test_a_missing_permission_is_named_before_any_write(world, autoscaler, verb, kind, rule):
    trial = await begin(world, autoscaler)
    autoscaler.management.refuse(403, verb=verb, kind=kind)
    await order_removal(autoscaler, trial.victim)

    assert rule in (await given_up(world, autoscaler, trial)).remedy()
    assert our_writes(world) == []


async def test_a_deletion_that_is_never_acknowledged_gets_no_decrement(world, autoscaler):
    trial = await begin(world, autoscaler)
    world.cluster_api_connection.silence("Machine")
    await order_removal(autoscaler, trial.victim)
    abandoned = await autoscaler.until(RemovalAbandoned, within=minutes(3))
    world.cluster_api_connection.heal()
    await given_up(world, autoscaler, trial, REPLACED)

    assert autoscaler.events(RemovalHalted)[0].step is Step.ACKNOWLEDGE
    assert abandoned.deleted == (f"default/{trial.victim}",)
    assert resizes(world) == []


async def test_an_intent_that_outlived_a_long_outage_is_undone(world, autoscaler):
    trial = await begin(world, autoscaler, "on-delete-new")
    await order_removal(autoscaler, trial.victim)
    await kill_after(autoscaler, "patch", "Machine")
    await asyncio.sleep(3600)
    await autoscaler.start()

    assert await given_up(world, autoscaler, trial) == IntentTooOld()


async def test_but_a_deletion_that_had_begun_is_finished(world, autoscaler):
    trial = await begin(world, autoscaler, "on-delete-new")
    await order_removal(autoscaler, trial.victim)
    await kill_after(autoscaler, "patch", "MachineSet")
    await asyncio.sleep(3600)
    await autoscaler.start()

    await removed(world, autoscaler, trial)


@pytest.mark.parametrize(("verb", "finishes"), [("patch", False), ("delete", True)])
async def test_a_shutdown_undoes_what_it_can_and_finishes_the_rest(
    world, autoscaler, verb, finishes
):
    async def stop():
        autoscaler.controller.context.stopping.set()

    trial = await begin(world, autoscaler, "on-delete-new")
    after_our(autoscaler, verb, "Machine", stop)
    await order_removal(autoscaler, trial.victim)
    await asyncio.sleep(10)

    assert await traces(world) == []
    assert await trial.outcome() == Outcome(victim_gone=finishes)
    assert [e.reason for e in autoscaler.events(RemovalHalted)] == [ShuttingDown()] * (not finishes)


@pytest.mark.parametrize(("lifted_after", "seconds"), [(40, 40), (600, 95)])
async def test_a_delay_annotation_holds_until_its_timeout(world, autoscaler, lifted_after, seconds):
    key = "delay-deletion.cluster-autoscaler.kubernetes.io/logs"
    trial = await begin(world, autoscaler)
    await autoscaler.restart(node_deletion_delay_timeout="90s")
    await world.annotate(NODES, trial.victim, key, "true")
    began = world.clock.now()
    await order_removal(autoscaler, trial.victim)
    await asyncio.sleep(min(lifted_after, 200))
    if lifted_after < 200:
        await world.annotate(NODES, trial.victim, key, None)
    await removed(world, autoscaler, trial)

    (deletion,) = [write for write in our_writes(world) if write.verb == "delete"]
    assert seconds <= (deletion.at - began).total_seconds() < seconds + 4


async def test_the_fence_has_cluster_autoscaler_s_key_and_value(world, autoscaler):
    trial = await begin(world, autoscaler)
    await order_removal(autoscaler, trial.victim)
    await asyncio.sleep(1)

    node = await world.get(NODES, trial.victim)
    (taint,) = node["spec"]["taints"]
    assert (taint["key"], taint["effect"]) == (FENCE_TAINT, "NoSchedule")
    assert 0 <= world.clock.now().timestamp() - int(taint["value"]) <= 2
    assert not dig(node, "spec.unschedulable")


async def test_whoever_lifts_the_fence_keeps_the_node(world, autoscaler):
    trial = await begin(world, autoscaler)
    after_our(autoscaler, "patch", "Node", partial(world.untaint, trial.victim, FENCE_TAINT))
    await order_removal(autoscaler, trial.victim)

    assert "lifted" in (await given_up(world, autoscaler, trial)).explain()


async def test_the_fence_can_be_turned_off(world, autoscaler):
    trial = await begin(world, autoscaler, settings={"taint_node_before_terminating": False})
    await order_removal(autoscaler, trial.victim)
    await removed(world, autoscaler, trial)

    assert our_writes(world, "Node") == []


async def test_a_machine_that_got_its_node_after_all_is_spared(world, autoscaler):
    await world.add_group(GROUP, replicas=1, fault=BootFault.NEVER_BOOTS)
    (victim,) = await world.until(partial(world.machine_names, GROUP))
    await autoscaler.start(**NO_CHOOSING)
    autoscaler.management.lag("Machine", 300)
    await world.repair_group(GROUP)
    await world.until_nodes(GROUP, 1)
    await asyncio.sleep(1)
    await order_removal(autoscaler, victim)

    assert "has got node" in (await autoscaler.until(RemovalAbandoned)).reason.explain()
    assert our_writes(world) == []


async def test_an_unreadable_machine_is_not_taken_for_an_empty_slot(world, autoscaler):
    trial = await begin(world, autoscaler)
    await world.patch(MACHINES, trial.victim, spec={"failureDomain": 7})
    await autoscaler.run_for(minutes(1))
    await order_removal(autoscaler, vacancies=1)

    assert isinstance(await given_up(world, autoscaler, trial), ObjectUnreadable)
    assert resizes(world) == []


@pytest.mark.parametrize("situation", ["steady", "on-delete-new"])
async def test_an_empty_slot_is_taken_from_the_set_that_has_it(world, autoscaler, situation):
    trial = await begin(world, autoscaler, situation)
    await world.upgrade_control_plane()
    await world.scale_group(GROUP, 6)
    await autoscaler.run_for(minutes(1))
    await order_removal(autoscaler, vacancies=2)
    await autoscaler.run_for(minutes(1))
    await world.upgrade_control_plane(finished=True)
    await autoscaler.run_for(minutes(3))

    assert await trial.outcome() == UNTOUCHED
    assert resizes(world) == [(6, 4)]
    assert await traces(world) == []
    assert not autoscaler.state.ledger.changes.removals


async def test_a_slot_is_not_taken_back_beside_someone_else_s_mark(world, autoscaler):
    trial = await begin(world, autoscaler, "leftover-mark")
    await world.upgrade_control_plane()
    await world.scale_group(GROUP, 5)
    await autoscaler.run_for(minutes(1))
    await order_removal(autoscaler, vacancies=1)

    assert isinstance(await given_up(world, autoscaler, trial), MarkedBySomeoneElse)
    assert resizes(world) == []


@pytest.mark.parametrize("kind", ["MachineSet", "MachinePool"])
async def test_sets_and_pools_lose_the_victim(world, autoscaler, kind):
    trial = await begin(world, autoscaler, kind=kind)
    await order_removal(autoscaler, trial.victim)
    await removed(world, autoscaler, trial)


@pytest.mark.parametrize("situation", ["steady", "on-delete-new"])
async def test_v1beta1_does_as_well(tmp_path, situation):
    async with rigged(tmp_path, cluster_api_versions=("v1beta1",)) as (world, autoscaler):
        trial = await begin(world, autoscaler, situation)
        await order_removal(autoscaler, trial.victim)
        await removed(world, autoscaler, trial)


@pytest.fixture
def before_1_9(monkeypatch):
    """Objects are shown without the conditions that came with Cluster API 1.9."""
    show = v1beta1.show

    def without_conditions(*args):
        shown = show(*args)
        status = {key: value for key, value in shown.get("status", {}).items() if key != "v1beta2"}
        return {**shown, "status": status}

    monkeypatch.setattr(v1beta1, "show", without_conditions)


async def test_before_1_9_the_phase_acknowledges_a_deletion(tmp_path, before_1_9):
    async with rigged(tmp_path, cluster_api_versions=("v1beta1",)) as (world, autoscaler):
        trial = await begin(world, autoscaler, "overloaded")
        await order_removal(autoscaler, trial.victim)
        await removed(world, autoscaler, trial)
        assert Step.ACKNOWLEDGE in [taken.step for taken in autoscaler.events(RemovalStepTaken)]


async def test_before_1_9_a_split_group_is_refused(tmp_path, before_1_9):
    async with rigged(tmp_path, cluster_api_versions=("v1beta1",)) as (world, autoscaler):
        trial = await begin(world, autoscaler, "on-delete-new")
        await order_removal(autoscaler, trial.victim)
        assert await given_up(world, autoscaler, trial) == SplitNeedsNewerClusterApi()
        assert our_writes(world) == []
