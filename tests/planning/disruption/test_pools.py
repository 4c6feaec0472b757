"""MachinePools, with providers that behave like the real ones."""

import asyncio

import pytest

from controller.kube.resources import NODES
from controller.model.events.promises import PromiseBroken
from controller.model.events.removal import MachineRemoved, RemovalAbandoned, RemovalDecided
from controller.model.events.scale_down import RemovalDeferred, TakeBackDeferred
from controller.model.reasons.limits import DecrementUnconfirmed, ProviderWouldChoose
from controller.simulation import names
from controller.simulation.kinds import INFRA_MACHINES, MACHINES
from controller.simulation.provider import BootFault
from tests.acting.removal.rig import after_our, our_writes, resizes, traces
from tests.planning.disruption.stories import BRISK, until_machines, victims, why_kept
from tests.simulator.dialects import POOL_PROVIDERS
from tests.world import minutes

pytestmark = pytest.mark.virtual_time

PROTECTED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


async def add_pool(world, provider, replicas, **options):
    options = POOL_PROVIDERS[provider] | options
    return await world.add_group("p", kind="MachinePool", replicas=replicas, **options)


async def one_idle(world, provider, replicas=3, **options):
    """The idle node is the last that the provider would choose."""
    *protected, idle = await add_pool(world, provider, replicas, **options)
    for node in protected:
        await world.annotate(NODES, node, PROTECTED, "true")
    return protected, idle


@pytest.mark.parametrize(
    ("provider", "code"), [("aws", "PoolOnlyGrows"), ("gcp", "PoolWithoutMachines")]
)
async def test_a_pool_whose_cloud_chooses_only_grows(world, autoscaler, provider, code):
    protected, idle = await one_idle(world, provider, 5)
    await autoscaler.start()
    await autoscaler.run_for(minutes(45))

    assert sorted(await world.node_names()) == [*protected, idle]
    assert why_kept(autoscaler, idle).code == code
    await world.add_workload("web", replicas=6, cpu="3")
    await world.until_running("web", 6)
    await autoscaler.run_for(minutes(4))
    assert resizes(world, "MachinePool") == [(5, 6)]


async def test_a_pool_that_honours_marks_loses_the_chosen_machine(world, autoscaler):
    protected, _ = await one_idle(world, "azure")
    await autoscaler.start()
    await autoscaler.until(MachineRemoved)
    await autoscaler.run_for(minutes(3))

    assert sorted(await world.machine_names("p")) == protected
    assert (resizes(world, "MachinePool"), await traces(world)) == ([(3, 2)], [])


async def test_a_false_claim_about_the_provider_costs_no_node(world, autoscaler):
    protected, idle = await one_idle(world, "aws", annotations={names.HONOURS_MARKS: "true"})
    await autoscaler.start(**BRISK)
    reason = (await autoscaler.until(RemovalAbandoned)).reason
    await autoscaler.run_for(minutes(15))

    assert reason.code == "MarkNotAcknowledged"
    assert sorted(await world.node_names()) == [*protected, idle]
    assert resizes(world, "MachinePool") == []


async def test_the_decrement_waits_for_a_provider_that_hears_late_of_the_mark(world, autoscaler):
    protected, _ = await one_idle(world, "azure")
    world.management_server.client("provider").lag("Machine", 60)
    await autoscaler.start(**BRISK)
    await autoscaler.until(MachineRemoved)
    await autoscaler.run_for(minutes(3))

    assert sorted(await world.machine_names("p")) == protected


async def test_no_mark_is_set_whose_acknowledgement_we_may_not_read(world, autoscaler):
    await one_idle(world, "azure")
    autoscaler.management.refuse(403, verb="get", kind=INFRA_MACHINES.kind)
    await autoscaler.start(**BRISK)

    assert INFRA_MACHINES.plural in (await autoscaler.until(RemovalAbandoned)).reason.remedy()
    assert our_writes(world, "Machine") == []


@pytest.mark.parametrize("nth", [1, 2], ids=["hooked", "marked"])
async def test_a_victim_that_someone_deletes_costs_no_other(world, autoscaler, nth):
    protected, idle = await one_idle(world, "azure", shutdown_seconds=0)

    async def delete():
        await world.delete(MACHINES, idle)
        await asyncio.sleep(5)

    await autoscaler.start(**BRISK)
    after_our(autoscaler, "patch", "Machine", delete, nth=nth)
    await autoscaler.run_for(minutes(15))

    assert sorted(await world.machine_names("p")) == protected
    assert resizes(world, "MachinePool") == [(3, 2)]


async def test_a_late_mark_takes_no_machine_in_the_victim_s_place(world, autoscaler):
    (kept, marked), idle = await one_idle(world, "azure", minimum=2)
    await autoscaler.start(**BRISK)
    after_our(autoscaler, "patch", "MachinePool", lambda: world.mark(marked))
    await autoscaler.run_for(minutes(8))

    left = set(await world.machine_names("p"))
    assert (len(left), left & {kept, marked, idle}) == (2, {kept})


async def test_an_unconfirmed_decrement_blocks_the_next(world, autoscaler):
    (kept, second), first = await one_idle(world, "azure")
    await world.hook(first, "pre-terminate")
    await autoscaler.start(**BRISK)
    await autoscaler.until(RemovalDecided)
    await world.annotate(NODES, second, PROTECTED, None)
    await autoscaler.run_for(minutes(8))

    assert autoscaler.events(RemovalDeferred)[-1].reason.reason == DecrementUnconfirmed(3, 2)
    assert victims(autoscaler) == [first]
    await world.hook(first, "pre-terminate", held=False)
    await until_machines(world, "p", [kept])


async def test_a_deleting_machine_costs_no_extra_replica(world, autoscaler):
    busy, idle = await add_pool(world, "azure", 2, shutdown_seconds=120)
    await world.add_workload("web", on=[busy], cpu="3")
    await autoscaler.start(**BRISK)
    await world.until(lambda: world.replicas("p"), equals=1)
    await world.scale_workload("web", 2)
    await world.until_running("web", 2)

    assert resizes(world, "MachinePool") == [(2, 1), (1, 2)]
    assert idle not in await world.machine_names("p")


async def test_a_slot_that_may_hold_an_unreported_instance_stays(world, autoscaler):
    claim = {names.HONOURS_MARKS: "true"}
    [busy] = await add_pool(world, "aws", 1, annotations=claim)
    await world.change_group("p", pool_poll_seconds=3600)
    await world.add_workload("web", on=[busy], cpu="3")
    await autoscaler.start()
    await autoscaler.run_for(minutes(4))
    await world.scale_workload("web", 2)
    await autoscaler.until(PromiseBroken)
    await autoscaler.run_for(minutes(2))

    assert autoscaler.events(TakeBackDeferred)[-1].reason == ProviderWouldChoose()
    assert resizes(world, "MachinePool") == [(1, 2)]
    assert busy in await world.node_names()


@pytest.mark.parametrize(("fault", "left"), [(BootFault.NEVER_BOOTS, 0), (None, 1)])
async def test_an_empty_pool_gives_its_slots_back_unless_a_node_came(
    world, autoscaler, fault, left
):
    await add_pool(world, "gcp", 0, fault=fault, pool_poll_seconds=3600)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await autoscaler.until(PromiseBroken)
    await autoscaler.run_for(minutes(2))

    assert await world.replicas("p") == left


@pytest.mark.parametrize("provider", sorted(POOL_PROVIDERS))
async def test_a_pool_without_stock_is_asked_once_for_a_pod(world, autoscaler, provider):
    [busy] = await add_pool(world, provider, 1, boot_seconds=420)
    await world.add_workload("web", on=[busy], cpu="3")
    await world.change_group("p", pool_capacity=1)
    await autoscaler.start()
    await world.scale_workload("web", 2)
    await autoscaler.run_for(minutes(25))
    await world.change_group("p", pool_capacity=10)
    await world.until_running("web", 2)
    await autoscaler.run_for(minutes(4))
    assert resizes(world, "MachinePool") == [(1, 2)]

    await world.scale_workload("web", 3)
    await autoscaler.run_for(minutes(0.1))
    assert resizes(world, "MachinePool") == [(1, 2), (2, 3)]


@pytest.mark.parametrize("provider", ["aws", "gcp"])
async def test_an_instance_that_the_cloud_replaces_is_not_bought_too(world, autoscaler, provider):
    nodes = await add_pool(world, provider, 2, boot_seconds=120)
    await world.add_workload("web", on=nodes, cpu="3")
    await autoscaler.start()
    await autoscaler.run_for(minutes(20))
    await world.reclaim(nodes[0])
    await autoscaler.run_for(minutes(6))

    assert len(await world.running_pods("web")) == 2
    assert resizes(world, "MachinePool") == []
