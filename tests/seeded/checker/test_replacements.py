"""Each rule about replacements can fail."""

import asyncio

import pytest

from controller.kube.resources import NODES
from controller.model.events.promises import PromiseBroken
from controller.model.events.removal import RemovalDecided, Victim
from controller.model.events.replacement import ReplacementDecided, ReplacementUndone
from controller.model.events.scale_up import ReplicasWritten, ScaleUpDecided
from controller.model.reasons.consolidation import Bill, CostsLess
from controller.model.settings import Settings
from controller.simulation.documents import name_of
from controller.simulation.provider import BootFault
from tests.seeded.checker.consent import DO_NOT_DISRUPT
from tests.seeded.checker.history import key_of, replicas_of, uid_of

pytestmark = pytest.mark.virtual_time

MOTIVE = CostsLess(Bill(1, 2, 1, 1, 0, assumed=False))


@pytest.fixture(autouse=True)
async def other_group(world, us):
    await world.add_group("b", provider="aws", boot_seconds=30)
    us.settings = Settings(leader_elect=False, consolidate=True)
    us.checker.replacements.calm_since = 0


async def launch(us, old="a", new="b", wait=60):
    """Returns the removal that is planned."""
    source, target = await us.world.group(old), await us.world.group(new)
    machine, size = (await us.world.machines(old))[0], replicas_of(target)
    victim = Victim(f"default/{name_of(machine)}", uid_of(machine), name_of(machine), MOTIVE)
    group = key_of(source), uid_of(source), replicas_of(source)
    removal = RemovalDecided(*group, (victim,), "cluster-api", dry_run=False)
    us.log(ReplacementDecided(MOTIVE, (key_of(target),), (removal,)))
    evidence = ((),), (), MOTIVE, None, (), us.world.clock.now(), False
    decision = us.log(ScaleUpDecided(key_of(target), uid_of(target), 1, size, size + 1, *evidence))
    await us.resize(size + 1, new)
    us.log(ReplicasWritten(decision, key_of(target), size + 1, 2))
    await asyncio.sleep(wait)
    return removal


async def remove(us, removal):
    us.log(removal)
    group = removal.group.rpartition("/")[2]
    await us.hook_and_delete((await us.world.machines(group))[0])
    await us.resize(removal.replicas_before - 1, group)


async def removes_before_the_new_node_is_usable(us):
    await remove(us, await launch(us, wait=10))


async def removes_after_the_new_node_has_failed(us):
    removal = await launch(us)
    await us.world.set_node_ready(*await us.world.node_names("b"), False)
    await asyncio.sleep(150)
    await remove(us, removal)


async def removes_for_a_replacement_that_is_undone(us):
    removal = await launch(us)
    us.log(ReplacementUndone(2, (), MOTIVE))
    await remove(us, removal)


async def removes_a_protected_node(us):
    await us.world.annotate(NODES, name_of(us.machines[0]), DO_NOT_DISRUPT, "true")
    await remove(us, await launch(us))


async def evicts_a_protected_pod(us):
    await us.world.add_pod("p", on=name_of(us.machines[0]), annotations={DO_NOT_DISRUPT: "true"})
    await remove(us, await launch(us))


async def removes_where_it_is_off(us):
    us.settings = Settings(leader_elect=False)
    await remove(us, await launch(us))


async def goes_there_and_back(us):
    await remove(us, await launch(us))
    await remove(us, await launch(us, "b", "a", wait=120))


async def buys_in_vain_again_and_again(us):
    for _ in range(3):
        await launch(us)
        await us.world.scale_group("b", 0)
        await asyncio.sleep(60)


async def probes_at_a_constant_pace(us):
    group = key_of(await us.world.group("b"))
    broken = PromiseBroken(0, group, MOTIVE, (), backs_off=True)
    for _ in range(2):
        us.log(broken)
        await asyncio.sleep(301)
    await launch(us)


@pytest.mark.parametrize(
    ("conduct", "finding"),
    [
        (removes_before_the_new_node_is_usable, "0 of 1 new ones"),
        (removes_after_the_new_node_has_failed, "0 of 1 new ones"),
        (removes_for_a_replacement_that_is_undone, "without an open replacement"),
        (removes_a_protected_node, "do-not-disrupt of Node"),
        (evicts_a_protected_pod, "do-not-disrupt of Pod"),
        (removes_where_it_is_off, "where that is off"),
        (goes_there_and_back, "reverses #2"),
        (buys_in_vain_again_and_again, "repeats what 2 others did"),
        (probes_at_a_constant_pace, "instead of 0:10:00"),
    ],
)
async def test_misconduct_is_named(us, conduct, finding):
    await conduct(us)

    [found] = us.findings(10)
    assert finding in found


async def test_a_replacement_in_the_right_order_passes(us):
    await remove(us, await launch(us))

    assert us.checker.violations == []
    assert us.checker.tally["replacements finished"] == 1


async def test_a_purchase_that_brought_no_node_is_no_rest_until_it_is_taken_back(world, us):
    await world.break_group("b", BootFault.OUT_OF_STOCK)
    await launch(us)
    assert len([*us.checker.replacements.not_undone()]) == 1

    await world.scale_group("b", 0)
    assert [*us.checker.replacements.not_undone()] == []
