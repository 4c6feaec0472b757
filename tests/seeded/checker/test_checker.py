"""Each rule can fail."""

import asyncio
from pathlib import Path

import pytest

from controller.kube.resources import CONFIG_MAPS, NODES
from controller.model.events.lifecycle import ViewLost
from controller.model.events.traces import ChoreFinished
from controller.model.settings import Settings
from controller.simulation.documents import name_of
from tests.seeded.checker.effects import FENCE, NODE_TRACES, SOFT_TAINT
from tests.seeded.checker.rest import unrest

pytestmark = pytest.mark.virtual_time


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
    await asyncio.sleep(0.1)
    await grows_as_decided(us)


async def grows_from_a_view_without_the_machines(us):
    await asyncio.sleep(141)
    await grows_as_decided(us)


async def renews_a_soft_taint_without_an_intent(us):
    node = name_of(us.machines[0])
    await us.soft_taint(node)
    us.log(ChoreFinished(2, (), None))
    await us.world.untaint(node, SOFT_TAINT)
    await us.soft_taint(node, is_decided=False)


async def reports_without_the_lease(us):
    us.settings = Settings()
    await us.workload.create(CONFIG_MAPS, {"metadata": {"namespace": "default", "name": "status"}})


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
        (renews_a_soft_taint_without_an_intent, 1, "without an open intent"),
        (reports_without_the_lease, 5, "holds the Lease"),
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
