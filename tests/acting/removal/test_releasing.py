"""Our traces go in bounded time, whatever became of the log, and nobody else's go with them."""

import asyncio
import re
import shutil
from datetime import timedelta

import pytest

from controller.cli.errors import CommandError
from controller.cli.release import release
from controller.kube.resources import NODES
from controller.model.events.removal import RemovalAbandoned, RemovalStuck
from controller.model.events.traces import (
    ChoreFinished,
    GroupLeftoversFound,
    NodeLeftoversFound,
    SoftTaintsDecided,
)
from controller.model.names import FENCE_TAINT, SOFT_TAINT
from controller.model.reasons.removal import LogWasUnwritable
from controller.runtime.leadership import lease_for
from controller.simulation import names
from controller.simulation.documents import annotations_of, dig
from controller.simulation.kinds import MACHINE_DEPLOYMENTS, MACHINES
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
from tests.acting.removal.test_protocol import REPLACED, UNTOUCHED, begin
from tests.simulation.removal_situations import GROUP, Outcome
from tests.world import minutes

pytestmark = pytest.mark.virtual_time

OUR_HOOK = f"{names.PRE_DRAIN_HOOK}/capstan"

# The write after which a removal from a split group stops, and what a release then leaves.
INTERRUPTIONS = {
    "fenced": (("patch", "Node"), 1, UNTOUCHED),
    "paused": (("patch", "MachineDeployment"), 1, UNTOUCHED),
    "hooked": (("patch", "Machine"), 1, UNTOUCHED),
    "deleted": (("delete", "Machine"), 1, REPLACED),
    "set-lowered": (("patch", "MachineSet"), 1, REPLACED),
    "group-lowered": (("patch", "MachineDeployment"), 2, Outcome()),
}


async def interrupted(world, autoscaler, moment):
    write, nth, outcome = INTERRUPTIONS[moment]
    trial = await begin(world, autoscaler, "on-delete-new")
    await order_removal(autoscaler, trial.victim)
    await kill_after(autoscaler, *write, nth=nth)
    assert await traces(world)
    return trial, outcome


async def run_release(autoscaler, lease=None):
    apis = autoscaler.workload, autoscaler.management
    return await release(*apis, lease, autoscaler.settings, timedelta(seconds=90))


@pytest.mark.parametrize("moment", INTERRUPTIONS)
async def test_the_release_command_needs_no_log(world, autoscaler, moment):
    trial, outcome = await interrupted(world, autoscaler, moment)
    autoscaler.lose_log()
    findings = await run_release(autoscaler)

    assert findings.changes
    assert not findings.problems
    assert await traces(world) == []
    assert FENCE_TAINT not in await world.taint_keys(trial.victim)
    await asyncio.sleep(180)
    assert await trial.outcome() == outcome
    assert (await run_release(autoscaler)).changes == []


async def test_the_release_command_waits_for_a_running_controller(world, autoscaler):
    await begin(world, autoscaler, settings={"leader_elect": True})
    lease = lease_for(autoscaler.workload, world.clock, autoscaler.settings, "release")
    with pytest.raises(CommandError, match="held by capstan-1"):
        await run_release(autoscaler, lease)

    await autoscaler.kill()
    assert not (await run_release(autoscaler, lease)).problems
    assert not lease.held


@pytest.mark.parametrize("moment", INTERRUPTIONS)
async def test_a_rollback_is_released_while_cluster_autoscaler_leads(world, autoscaler, moment):
    trial, outcome = await interrupted(world, autoscaler, moment)
    settings = autoscaler.settings.model_copy(update={"leader_elect": True})
    theirs = lease_for(world.workload, world.clock, settings, "cluster-autoscaler-7d9c-x2x")
    await theirs.acquire()
    leading = asyncio.create_task(theirs.keep())
    ours = lease_for(autoscaler.workload, world.clock, settings, "job_release_1")
    findings = await run_release(autoscaler, ours)
    await asyncio.sleep(180)

    assert (findings.problems, await traces(world)) == ([], [])
    assert await trial.outcome() == outcome
    assert theirs.held
    leading.cancel()


@pytest.mark.parametrize("moment", INTERRUPTIONS)
async def test_a_dry_run_of_the_command_names_what_it_would_release(world, autoscaler, moment):
    await interrupted(world, autoscaler, moment)
    await asyncio.sleep(5)
    left = await traces(world)
    dry = autoscaler.settings.model_copy(update={"dry_run": True})
    preview = await release(autoscaler.workload, autoscaler.management, None, dry, minutes(1))
    assert await traces(world) == left

    def named(findings):
        parts = (line.partition(": ") for line in findings.changes)
        return {
            (holder, key) for holder, _, text in parts for key in re.findall(r"[^ ,]{9,}", text)
        }

    assert named(preview) == named(await run_release(autoscaler))


async def test_a_dry_run_of_the_command_warns_of_a_restoration(world, autoscaler):
    await decrement_unseen(world, autoscaler)
    dry = autoscaler.settings.model_copy(update={"dry_run": True})
    preview = await release(autoscaler.workload, autoscaler.management, None, dry, minutes(1))
    assert "would restore replicas to 4" in preview.changes[0]


async def test_the_release_command_says_what_it_could_not_do(world, autoscaler):
    trial, _ = await interrupted(world, autoscaler, "hooked")
    autoscaler.management.refuse(403, verb="patch", kind="Machine")

    (problem,) = (await run_release(autoscaler)).problems
    assert "403" in problem
    assert names.PAUSED not in annotations_of(await world.group(GROUP))
    assert FENCE_TAINT not in await world.taint_keys(trial.victim)


async def test_another_cluster_s_objects_are_never_released(tmp_path):
    async with (
        rigged(tmp_path, separate_servers=True) as (world, autoscaler),
        world.neighbour("other") as other,
    ):
        (theirs,) = await other.add_group("theirs", replicas=1)
        await other.annotate(MACHINES, theirs, OUR_HOOK, "capstan")
        await other.annotate(MACHINE_DEPLOYMENTS, "theirs", names.PAUSED, "capstan")
        assert len((await run_release(autoscaler)).unclaimed) == 2

        await begin(world, autoscaler)
        await autoscaler.run_for(minutes(3))
        await autoscaler.kill()
        findings = await run_release(autoscaler)

        assert (findings.changes, findings.unclaimed) == ([], [])
        assert our_writes(world) == []


@pytest.mark.parametrize("moment", INTERRUPTIONS)
async def test_a_start_with_a_full_disk_still_releases(world, autoscaler, disk, moment):
    trial, outcome = await interrupted(world, autoscaler, moment)
    disk.is_full = True
    autoscaler.launch()
    await autoscaler.run_for(minutes(1.5))
    assert await traces(world) == []

    disk.is_full = False
    await autoscaler.run_for(minutes(4))
    assert await trial.outcome() == outcome
    assert await traces(world) == []
    assert not autoscaler.state.ledger.changes.removals


@pytest.mark.parametrize("moment", INTERRUPTIONS)
async def test_so_does_a_disk_that_fills_half_way(world, autoscaler, disk, moment):
    async def fill():
        disk.is_full = True

    write, nth, outcome = INTERRUPTIONS[moment]
    trial = await begin(world, autoscaler, "on-delete-new")
    after_our(autoscaler, *write, fill, nth=nth)
    await order_removal(autoscaler, trial.victim)
    await autoscaler.run_for(minutes(1.5))
    assert await traces(world) == []

    disk.is_full = False
    assert (await autoscaler.until(RemovalAbandoned)).reason == LogWasUnwritable()
    await autoscaler.run_for(minutes(3))
    assert await trial.outcome() == outcome


@pytest.mark.parametrize("moment", INTERRUPTIONS)
async def test_a_log_from_a_backup_repeats_no_decrement(world, autoscaler, tmp_path, moment):
    trial, _ = await interrupted(world, autoscaler, moment)
    backup = shutil.copy(autoscaler.store, tmp_path / "backup")
    await autoscaler.start()
    await autoscaler.run_for(timedelta(seconds=40))
    await autoscaler.kill()
    # Back at its old size, the group looks just as the backup expects it to.
    await world.scale_group(GROUP, 4)
    autoscaler.lose_log()
    shutil.copy(backup, autoscaler.store)
    await autoscaler.start()
    await autoscaler.run_for(minutes(4))

    assert await trial.outcome() == REPLACED
    assert resizes(world) == [(4, 3)]
    assert await traces(world) == []


@pytest.mark.parametrize("mishap", ["paused", "unannotated", "deleted"])
async def test_a_group_that_we_may_no_longer_scale_is_released(world, autoscaler, mishap):
    trial, _ = await interrupted(world, autoscaler, "hooked")
    if mishap == "paused":
        await world.pause(GROUP, "cluster")
    elif mishap == "unannotated":
        await world.change_group(GROUP, minimum=None, maximum=None)
    else:
        await world.patch(
            MACHINES, trial.victim, metadata={"ownerReferences": None, "labels": None}
        )
    await autoscaler.restart(lose_log=True)
    await autoscaler.run_for(minutes(2))

    assert await traces(world) == []
    assert autoscaler.events(GroupLeftoversFound)


async def decrement_unseen(world, autoscaler):
    """Replicas are lowered, and Cluster API does not learn of it."""
    trial = await begin(world, autoscaler, "leftover-mark")
    world.cluster_api_connection.silence("MachineDeployment")
    await order_removal(autoscaler, trial.victim)
    await kill_after(autoscaler, "patch", "MachineDeployment")
    return trial


@pytest.mark.parametrize("lose_log", [False, True])
async def test_hooks_stay_until_the_set_has_acted_on_the_decrement(world, autoscaler, lose_log):
    trial = await decrement_unseen(world, autoscaler)
    await autoscaler.restart(lose_log=lose_log)
    await autoscaler.run_for(minutes(4))
    assert OUR_HOOK in annotations_of(await world.get(MACHINES, trial.victim))
    assert lose_log or autoscaler.events(RemovalStuck)

    world.cluster_api_connection.heal()
    await autoscaler.run_for(minutes(3))
    assert await trial.outcome() == Outcome()
    assert await traces(world) == []


@pytest.mark.parametrize("by", ["log", "no-log", "crash-loop", "command"])
async def test_a_decrement_stranded_by_a_pause_is_taken_back(world, autoscaler, by):
    trial = await decrement_unseen(world, autoscaler)
    await world.pause(GROUP)
    world.cluster_api_connection.heal()
    if by == "command":
        await run_release(autoscaler)
    else:
        await autoscaler.restart(lose_log=by == "no-log")
    for _ in range(7):
        await autoscaler.run_for(minutes(1))
        if by == "crash-loop":
            await autoscaler.restart()
    assert await traces(world) == []

    await world.pause(GROUP, paused=False)
    await asyncio.sleep(180)
    assert resizes(world) == [(4, 3), (3, 4)]
    assert await trial.outcome() == REPLACED


async def test_a_takeover_clears_cluster_autoscaler_s_taints_and_no_more(world, autoscaler):
    fenced, soft, cordoned, later = await world.add_group(GROUP, replicas=4)
    await world.add_node("stranger")
    for node in (fenced, "stranger"):
        await world.taint(node, f"{FENCE_TAINT}=1700000000:NoSchedule")
    await world.taint(soft, f"{SOFT_TAINT}=1700000000:PreferNoSchedule")
    await world.taint(soft, "team=x:NoSchedule")
    await world.taint(cordoned, f"{FENCE_TAINT}=1700000000:NoSchedule")
    await world.cordon(cordoned)
    await autoscaler.start(**NO_CHOOSING)
    await world.taint(later, f"{FENCE_TAINT}=1700000000:NoSchedule")
    await autoscaler.run_for(minutes(5))

    (found,) = autoscaler.events(NodeLeftoversFound)
    assert sorted(found.inherited) == [fenced, soft, cordoned]
    assert sorted(await traces(world)) == [f"stranger: {FENCE_TAINT}", f"{later}: {FENCE_TAINT}"]
    assert await world.taint_keys(soft) == ["team"]
    assert dig(await world.get(NODES, cordoned), "spec.unschedulable")


async def test_a_dry_run_clears_nothing(world, autoscaler):
    await interrupted(world, autoscaler, "hooked")
    left, written = await traces(world), len(our_writes(world))
    await autoscaler.start(dry_run=True)
    await autoscaler.run_for(minutes(10))
    assert (await traces(world), len(our_writes(world))) == (left, written)

    await autoscaler.restart(dry_run=False)
    await autoscaler.run_for(minutes(1))
    assert await traces(world) == []


async def test_soft_taints_are_lifted_only_if_ours(world, autoscaler):
    ours, theirs = await world.add_group(GROUP, replicas=2, minimum=2)
    await autoscaler.start(scale_down_enabled=False)
    await world.taint(theirs, f"{SOFT_TAINT}=1:PreferNoSchedule")
    await autoscaler.controller.journal.record([SoftTaintsDecided((ours, theirs), ())])
    done = await autoscaler.until(ChoreFinished)
    assert done.changes == (f"Node/{ours}: set {SOFT_TAINT}",)

    # With scale-down off, ours is a leftover.
    await autoscaler.run_for(minutes(2))
    assert await traces(world) == [f"{theirs}: {SOFT_TAINT}"]


async def test_a_group_that_we_may_no_longer_patch_keeps_no_machine_held(world, autoscaler):
    await interrupted(world, autoscaler, "group-lowered")
    autoscaler.management.refuse(403, verb="patch", kind="MachineDeployment")
    findings = await run_release(autoscaler)

    assert findings.problems
    assert not any(OUR_HOOK in annotations_of(each) for each in await world.machines(GROUP))
    assert annotations_of(await world.group(GROUP))[names.PAUSED] == "capstan"
