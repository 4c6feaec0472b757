"""Each rule can fail. The test writes in the controller's name, and logs its intents by hand."""

import asyncio
from pathlib import Path

import pytest

from controller.kube.resources import NODES
from controller.model.event import Entry
from controller.model.events.lifecycle import ViewLost, ViewSynced
from controller.model.events.removal import RemovalDecided, Victim
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.reasons.demand import BelowMinimum
from controller.model.settings import Settings
from controller.simulation.documents import name_of
from controller.simulation.kinds import MACHINES
from tests.seeded.checker.checker import Checker
from tests.seeded.checker.effects import FENCE, HOOKS, NODE_TRACES
from tests.seeded.checker.history import key_of, uid_of
from tests.seeded.checker.rest import unrest

pytestmark = pytest.mark.virtual_time


class Impostor:
    """Stands where the controller would, with a group `a` of two Machines and at most three."""

    identity = "capstan-1"
    settings = Settings(leader_elect=False)

    def __init__(self, world, group, machines):
        self.world, self.group, self.machines = world, group, machines
        self.workload = self.management = world.management_server.client("capstan")
        self.checker = Checker(world)
        self._logged = 0
        self.checker.follow(self)
        self.log(ViewSynced())

    def subscribe(self, listener):
        self._listener = listener

    def log(self, event):
        self._logged += 1
        self._listener([Entry(self._logged, self.world.clock.now(), event)])

    def decide_to_grow(self, before, after):
        group, deadline = self.group, self.world.clock.now()
        evidence = (), (), BelowMinimum(after), None, (), deadline, False
        self.log(ScaleUpDecided(key_of(group), uid_of(group), 1, before, after, *evidence))

    def decide_to_remove(self, machine):
        name = name_of(machine)
        victim = Victim(f"default/{name}", uid_of(machine), name, BelowMinimum(0))
        group = key_of(self.group), uid_of(self.group)
        self.log(RemovalDecided(*group, 2, (victim,), "cluster-api", dry_run=False))

    async def resize(self, replicas):
        await self.management.patch(self.world.group_ref("a"), {"spec": {"replicas": replicas}})

    async def hook_and_delete(self, machine):
        ref = self.world.ref(MACHINES, name_of(machine))
        hooks = dict.fromkeys(HOOKS, "capstan")
        await self.management.patch(ref, {"metadata": {"annotations": hooks}})
        await self.management.delete(ref)


@pytest.fixture
async def us(world):
    await world.add_group("a", replicas=2, maximum=3)
    return Impostor(world, await world.group("a"), await world.machines("a"))


async def grows_as_decided(us):
    us.decide_to_grow(2, 3)
    await us.resize(3)


async def removes_as_decided(us):
    us.decide_to_remove(us.machines[0])
    await us.hook_and_delete(us.machines[0])
    await us.resize(1)


async def grows_without_an_intent(us):
    await us.resize(3)


async def deletes_another_machine_than_it_chose(us):
    us.decide_to_remove(us.machines[0])
    await us.hook_and_delete(us.machines[1])


async def decrements_twice_for_one_machine(us):
    await removes_as_decided(us)
    await us.world.scale_group("a", 2)
    await us.resize(1)


async def grows_beyond_the_maximum(us):
    us.decide_to_grow(2, 4)
    await us.resize(4)


async def overwrites_a_person_s_replicas(us):
    us.decide_to_grow(2, 3)
    await us.world.scale_group("a", 1)
    await us.resize(3)


async def drops_a_person_s_taint(us):
    node = name_of(us.machines[0])
    us.decide_to_remove(us.machines[0])
    await us.world.taint(node, "mine:NoSchedule")
    fence = {"taints": [{"key": FENCE, "effect": "NoSchedule"}]}
    patch = {"metadata": {"annotations": {NODE_TRACES: FENCE}}, "spec": fence}
    await us.management.patch(us.world.ref(NODES, node), patch)


async def grows_a_paused_group(us):
    await us.world.pause("a")
    await grows_as_decided(us)


async def grows_in_a_paused_cluster(us):
    await us.world.pause("a", "cluster")
    await asyncio.sleep(6)
    await grows_as_decided(us)


async def grows_while_it_knows_that_it_is_blind(us):
    us.log(ViewLost("Node", "the connection was cut"))
    await asyncio.sleep(6)
    await grows_as_decided(us)


async def grows_from_a_view_without_the_machines(us):
    await asyncio.sleep(141)
    await grows_as_decided(us)


async def grows_in_a_dry_run(us):
    us.settings = Settings(dry_run=True)
    await grows_as_decided(us)


@pytest.mark.parametrize(
    ("conduct", "invariant", "finding"),
    [
        (grows_without_an_intent, 1, "without an open intent"),
        (deletes_another_machine_than_it_chose, 1, "without an open intent"),
        (decrements_twice_for_one_machine, 3, "not yet paid for"),
        (grows_beyond_the_maximum, 4, "outside 0 to 3"),
        (overwrites_a_person_s_replicas, 4, "overwrote 1 replicas"),
        (drops_a_person_s_taint, 4, "mine"),
        (grows_a_paused_group, 5, "someone else has paused"),
        (grows_in_a_paused_cluster, 5, "someone else has paused"),
        (grows_while_it_knows_that_it_is_blind, 5, "the view is stale"),
        (grows_from_a_view_without_the_machines, 5, "has long lacked"),
        (grows_in_a_dry_run, 5, "in a dry run"),
    ],
)
async def test_misconduct_is_named(us, conduct, invariant, finding):
    await conduct(us)

    assert us.checker.violations[0].invariant == invariant
    assert finding in us.checker.violations[0].finding


@pytest.mark.parametrize("conduct", [grows_as_decided, removes_as_decided])
async def test_good_conduct_passes(us, conduct):
    await conduct(us)

    assert us.checker.violations == []


async def test_idle_nodes_and_pods_that_could_run_are_no_rest(world, us):
    def findings():
        return [each.partition(" ")[2] for each in unrest(us.checker.history, us.settings, [])]

    assert findings() == ["is idle"] * 2

    await world.add_workload("web", replicas=2, cpu="3")
    await asyncio.sleep(1)
    assert findings() == []

    await world.scale_workload("web", 3)
    await asyncio.sleep(1)
    assert findings() == ["is pending, and would fit on a node of a"]


def test_the_checker_imports_nothing_that_decides_or_acts():
    layers = ("planning", "scheduling", "state", "acting", "observing", "runtime")
    sources = [path.read_text() for path in Path(__file__).parent.glob("*.py")]

    assert not [layer for layer in layers for text in sources if f"controller.{layer}" in text]
