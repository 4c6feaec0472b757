"""The life of a replacement: it launches, waits, checks again and then removes."""

import pytest

from controller.cli.main import main
from controller.kube.resources import NODES
from controller.model.events.promises import MachineAwaited, NodeArrived
from controller.model.events.removal import (
    MachineRemoved,
    RemovalDecided,
    RemovalStepTaken,
)
from controller.model.events.replacement import ReplacementDecided, ReplacementUndone
from controller.model.events.scale_down import NodeKept
from controller.model.events.scale_up import ReplicasWritten, ScaleUpDecided
from controller.model.settings import Settings
from controller.simulation.kinds import MACHINES
from tests.acting.removal.rig import kill_after, resizes, traces
from tests.compatibility.released import ask
from tests.planning.disruption.consolidation.fleets import EAGER, PRICE, priced
from tests.world import minutes, name_of, sizes

pytestmark = pytest.mark.virtual_time

SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


@pytest.fixture
async def old(world, autoscaler):
    """A well-used node, which scale-down would never remove."""
    [node] = await world.add_group("old", replicas=1, **priced(1))
    await world.add_group("new", **priced(0.5))
    await world.add_workload("web", on=[node], cpu="3")
    autoscaler.settings = Settings(**EAGER)
    return node


def order_of(autoscaler, *kinds):
    return [type(each.event) for each in autoscaler.entries if isinstance(each.event, kinds)]


async def check_replaced_once(world, autoscaler):
    await autoscaler.run_for(minutes(15))
    steps = ReplacementDecided, ScaleUpDecided, NodeArrived, RemovalDecided, MachineRemoved
    assert order_of(autoscaler, *steps, ReplacementUndone) == [*steps]
    assert resizes(world) == [(0, 1), (1, 0)]
    assert await sizes(world) == {"old": 0, "new": 1}
    assert await world.running_pods("web")
    assert [each for each in await traces(world) if PRICE not in each] == []
    assert not autoscaler.state.ledger.changes.open


async def check_undone(world, autoscaler, old, code):
    undone = await autoscaler.until(ReplacementUndone)
    assert (undone.nodes, undone.reason.code) == ((old,), code)
    # Without consolidation, so that it does not try again.
    await autoscaler.restart(consolidate=False)
    await autoscaler.run_for(minutes(30))
    assert not any(name_of(each.group) == "old" for each in autoscaler.events(RemovalDecided))
    assert await sizes(world) == dict.fromkeys(world.groups, 0) | {"old": 1}
    assert not autoscaler.state.ledger.changes.open


async def test_the_old_node_goes_only_after_the_new_one_is_usable(world, autoscaler, old):
    await autoscaler.start()
    arrived = await autoscaler.until(NodeArrived)
    removal = await autoscaler.until(RemovalDecided, within=minutes(1))
    assert [move.destination for move in removal.victims[0].moves] == [arrived.node]
    await check_replaced_once(world, autoscaler)


async def test_the_audit_commands_read_a_replacement(world, autoscaler, old, capsys, tmp_path):
    await autoscaler.start()
    await autoscaler.until(MachineAwaited)
    await autoscaler.run_for(minutes(0.5))
    await autoscaler.kill()
    store, redacted = autoscaler.store, tmp_path / "redacted.db"
    assert "InReplacement" in str(ask(capsys, store, "why", f"node/{old}"))
    assert "ReplacementDecided" in str(ask(capsys, store, "history", f"--node={old}"))
    assert main(["export", "--redact", f"--store={store}", f"--output={redacted}"]) == 0
    capsys.readouterr()
    history = str(ask(capsys, redacted, "history"))
    assert "ReplacementDecided" in history and old not in history


@pytest.mark.parametrize("checkpoint", [False, True])
@pytest.mark.parametrize(
    "last", [ScaleUpDecided, ReplicasWritten, NodeArrived, RemovalDecided, RemovalStepTaken]
)
async def test_a_crash_buys_once_and_removes_once(world, autoscaler, old, last, checkpoint):
    autoscaler.launch()
    await autoscaler.until(last)
    if checkpoint:
        await autoscaler.controller.journal.checkpoint()
    await autoscaler.restart()
    await check_replaced_once(world, autoscaler)


@pytest.mark.parametrize("nth", [1, 2])
async def test_a_write_of_replicas_whose_reply_is_lost_is_made_once(world, autoscaler, old, nth):
    autoscaler.launch()
    await kill_after(autoscaler, "patch", "MachineDeployment", nth=nth)
    await autoscaler.start()
    await check_replaced_once(world, autoscaler)


async def test_a_rejected_launch_removes_nothing(world, autoscaler, old):
    autoscaler.management.refuse(403, verb="patch", kind="MachineDeployment")
    await autoscaler.start()
    await check_undone(world, autoscaler, old, "WriteRejected")


async def test_a_node_that_never_comes_is_taken_back(world, autoscaler, old):
    await world.break_group("new", "no-node", "")
    await autoscaler.start()
    await check_undone(world, autoscaler, old, "TimedOut")


async def test_one_failed_launch_undoes_the_other(world, autoscaler):
    [old] = await world.add_group("old", replicas=1, node_cpu="8", **priced(2))
    await world.add_group("new", maximum=1, **priced(0.5))
    await world.add_group("broken", maximum=1, fault="no-node", **priced(0.5))
    await world.add_workload("web", on=[old, old], cpu="3")
    autoscaler.settings = Settings(**EAGER)
    await autoscaler.start()
    await autoscaler.run_for(minutes(14))
    # By now it would have gone as an empty node, were it not reserved.
    assert await world.replicas("new") == 1
    await check_undone(world, autoscaler, old, "TimedOut")


async def test_the_removal_is_checked_again(world, autoscaler, old):
    await autoscaler.start()
    await autoscaler.until(MachineAwaited)
    await world.annotate(NODES, old, SCALE_DOWN_DISABLED, "true")
    await check_undone(world, autoscaler, old, "OptedOut")


async def test_a_blocker_that_passes_only_delays_the_removal(world, autoscaler, old):
    await autoscaler.start()
    await autoscaler.until(MachineAwaited)
    await world.annotate(NODES, old, SCALE_DOWN_DISABLED, "true")
    await autoscaler.until(NodeArrived)
    await autoscaler.run_for(minutes(3))
    assert not autoscaler.events(RemovalDecided)
    await world.annotate(NODES, old, SCALE_DOWN_DISABLED, "false")
    await check_replaced_once(world, autoscaler)


async def test_a_jump_of_the_clock_does_not_end_the_wait_for_a_blocker(world, autoscaler, old):
    await autoscaler.start()
    await autoscaler.until(MachineAwaited)
    await world.annotate(NODES, old, SCALE_DOWN_DISABLED, "true")
    await autoscaler.until(NodeArrived)
    world.clock.jump(minutes(60))
    await autoscaler.run_for(minutes(3))
    await world.annotate(NODES, old, SCALE_DOWN_DISABLED, "false")
    await check_replaced_once(world, autoscaler)


async def test_no_other_removal_takes_the_old_node_meanwhile(world, autoscaler, old):
    await world.break_group("new", "no-node", "")
    await autoscaler.start(scale_down_unneeded_time="1m")
    await autoscaler.until(ReplacementDecided)
    await world.scale_workload("web", 0)
    await autoscaler.run_for(minutes(14))
    assert not autoscaler.events(RemovalDecided)
    assert autoscaler.events(NodeKept)[-1].reason.code == "InReplacement"


async def test_it_is_undone_if_someone_deletes_the_old_machine(world, autoscaler, old):
    await autoscaler.start()
    await autoscaler.until(MachineAwaited)
    await world.delete(MACHINES, old)
    undone = await autoscaler.until(ReplacementUndone, within=minutes(1))
    assert undone.reason.code == "VictimChanged"


async def test_a_dry_run_writes_nothing_and_a_real_run_starts_afresh(world, autoscaler, old):
    await autoscaler.start(dry_run=True)
    await autoscaler.run_for(minutes(5))
    assert [each.dry_run for each in autoscaler.events(ReplacementDecided)] == [True]
    assert resizes(world) == []
    await autoscaler.restart(dry_run=False)
    await autoscaler.until(MachineRemoved)
    assert resizes(world) == [(0, 1), (1, 0)]


async def test_a_dry_run_does_not_finish_a_real_replacement(world, autoscaler, old):
    await autoscaler.start()
    await autoscaler.until(MachineAwaited)
    [real] = autoscaler.state.ledger.changes.open
    await autoscaler.restart(dry_run=True)
    await autoscaler.run_for(minutes(5))
    assert real not in autoscaler.state.ledger.changes.open
    assert resizes(world) == [(0, 1)]


async def test_pending_pods_may_take_the_new_node(world, autoscaler, old):
    await autoscaler.start()
    await autoscaler.until(MachineAwaited)
    await world.add_workload("urgent", cpu="3")
    undone = await autoscaler.until(ReplacementUndone, within=minutes(3))
    assert undone.reason.code == "MayBeStranded"
    assert len(autoscaler.events(ScaleUpDecided)) == 1
    assert await world.running_pods("urgent") and old in await world.node_names("old")


async def test_a_scale_up_elsewhere_does_not_hold_up_the_removal(world, autoscaler, old):
    await world.add_group("large", node_cpu="16", **priced(9))
    await autoscaler.start()
    await autoscaler.until(MachineAwaited)
    await world.add_workload("giant", cpu="16")
    await autoscaler.until(RemovalDecided, within=minutes(2))
