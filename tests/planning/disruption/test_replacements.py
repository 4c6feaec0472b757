"""A change that launches and then removes, proposed by a method that exists only here."""

import pytest

from controller.cli.main import main
from controller.kube.resources import NODES
from controller.model.change import CapacityChange
from controller.model.events.promises import MachineAwaited, NodeArrived
from controller.model.events.removal import (
    MachineRemoved,
    RemovalDecided,
    RemovalStepTaken,
    Victim,
)
from controller.model.events.replacement import ReplacementDecided, ReplacementUndone
from controller.model.events.scale_down import NodeKept
from controller.model.events.scale_up import ReplicasWritten, ScaleUpDecided
from controller.model.reasons.disruption_methods import NodeLongUnneeded
from controller.planning.disruption import decide
from controller.planning.disruption.method import Method
from controller.planning.disruption.selection import removal_of
from controller.simulation.kinds import MACHINES
from tests.acting.removal.rig import kill_after, resizes, traces
from tests.compatibility.released import ask
from tests.world import minutes, name_of, sizes

pytestmark = pytest.mark.virtual_time

MOTIVE = NodeLongUnneeded(0, 0.75)
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


class MoveOffOld(Method):
    """Replaces the first node of the group `old`, once, with one node in each of `targets`."""

    def __init__(self, targets):
        self.targets = targets

    def propose(self, snapshot, candidates):
        # By their order, which is all that a redacted log keeps of names.
        last_first = (snapshot.groups[key] for key in sorted(snapshot.groups, reverse=True))
        groups = dict(zip(("old", "new", "broken"), last_first, strict=False))
        first = groups["old"].members[:1]
        for each in candidates:
            is_new = each.machine.key not in snapshot.state.ledger.shrinkage.spared
            if each.member in first and is_new and not each.group.record.lowered:
                victim = Victim(each.machine.key, each.machine.uid, each.node.key, MOTIVE)
                launches = tuple(launch(snapshot, groups[name]) for name in self.targets)
                yield CapacityChange(MOTIVE, launches, (removal_of(each.group, [victim]),))


def launch(snapshot, group):
    return ScaleUpDecided(
        group=group.key,
        group_uid=group.spec.uid,
        group_generation=group.generation,
        replicas_before=group.size,
        replicas_after=group.size + 1,
        nodes=((),),
        pods=(),
        motive=MOTIVE,
        template_source=None,
        rejected=(),
        deadline=snapshot.now + group.settings.max_node_provision_time,
        dry_run=snapshot.settings.dry_run,
    )


@pytest.fixture
def method(monkeypatch):
    added = MoveOffOld(["new"])
    monkeypatch.setattr(decide, "METHODS", (*decide.METHODS, added))
    return added


@pytest.fixture
async def old(method, world, autoscaler):
    """A well-used node, which no shipped method would remove."""
    [node] = await world.add_group("old", replicas=1)
    await world.add_group("new")
    await world.add_workload("web", on=[node], cpu="3")
    return node


@pytest.fixture
def log_check(method, log_check):
    """The method must still be there when the log is replayed."""
    return log_check


def order_of(autoscaler, *kinds):
    return [type(each.event) for each in autoscaler.entries if isinstance(each.event, kinds)]


async def check_replaced_once(world, autoscaler):
    await autoscaler.run_for(minutes(15))
    steps = ReplacementDecided, ScaleUpDecided, NodeArrived, RemovalDecided, MachineRemoved
    assert order_of(autoscaler, *steps, ReplacementUndone) == [*steps]
    assert resizes(world) == [(0, 1), (1, 0)]
    assert await sizes(world) == {"old": 0, "new": 1}
    assert await world.running_pods("web")
    assert await traces(world) == []
    assert not autoscaler.state.ledger.changes.open


async def check_undone(world, autoscaler, old, code):
    undone = await autoscaler.until(ReplacementUndone)
    assert (undone.nodes, undone.reason.code) == ((old,), code)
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
    await autoscaler.until(NodeKept, 2)
    await autoscaler.kill()
    store, redacted = autoscaler.store, tmp_path / "redacted.db"
    assert "InReplacement" in str(ask(capsys, store, "why", f"node/{old}"))
    assert "ReplacementDecided" in str(ask(capsys, store, "history", f"--node={old}"))
    assert main(["export", "--redact", f"--store={store}", f"--output={redacted}"]) == 0
    capsys.readouterr()
    history = str(ask(capsys, redacted, "history"))
    assert "ReplacementDecided" in history and old not in history


async def test_a_node_can_be_replaced_within_its_group(world, autoscaler, method, old):
    method.targets = ["old"]
    await autoscaler.start()
    await autoscaler.until(MachineRemoved)
    assert resizes(world) == [(1, 2), (2, 1)]
    assert old not in await world.machine_names("old")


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


async def test_one_failed_launch_undoes_the_other(world, autoscaler, method, old):
    await world.add_group("broken", fault="no-node")
    method.targets = ["new", "broken"]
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
