"""Each tolerance ends where docs/guarantees.md says that it does."""

import asyncio

import pytest

from controller.simulation.documents import name_of
from controller.simulation.kinds import INFRA_MACHINES, MACHINES
from controller.simulation.provider import BootFault
from tests.seeded.checker.capacity import GPU
from tests.seeded.checker.effects import GROUP_RECEIPT
from tests.seeded.checker.rest import unrest

pytestmark = pytest.mark.virtual_time

ZONE = "topology.kubernetes.io/zone"


async def order_a_node(us, **options):
    """For one pod, beside two full nodes."""
    await us.world.add_workload("web", replicas=2, cpu="3")
    await us.world.add_workload("new", cpu="3", **options)
    await asyncio.sleep(200)
    await us.buy_for_pending_pods()
    assert us.findings(2) == []


@pytest.mark.parametrize(("seconds", "is_twice"), [(890, True), (900, False)])
async def test_a_node_is_promised_for_the_whole_provision_time(world, us, seconds, is_twice):
    await world.break_group("a", BootFault.NEVER_BOOTS)
    await order_a_node(us)

    await asyncio.sleep(seconds)
    await us.buy_for_pending_pods()

    assert bool(us.findings(2)) == is_twice


async def test_a_node_that_its_provider_has_refused_is_not_promised(world, us):
    await world.break_group("a", BootFault.OUT_OF_STOCK)
    await order_a_node(us)

    await asyncio.sleep(20)
    await us.buy_for_pending_pods()

    assert us.findings(2) == []


async def test_a_machine_that_has_failed_is_not_promised_even_if_its_instance_recovers(world, us):
    await world.break_group("a", BootFault.FAILS)
    await order_a_node(us)
    await asyncio.sleep(20)
    for instance in await world.find(INFRA_MACHINES):
        await world.patch(INFRA_MACHINES, name_of(instance), spec={"fault": None})
    await asyncio.sleep(20)

    await us.buy_for_pending_pods()

    assert us.findings(2) == []


async def splits_the_group(world, us):
    await world.start_rollout("a", strategy="OnDelete")


async def holds_up_a_deletion(world, us):
    await world.hook(name_of(us.machines[0]), "pre-drain")
    await world.delete(MACHINES, name_of(us.machines[0]))


async def garbles_a_machine(world, us):
    await world.patch(MACHINES, name_of(us.machines[0]), spec={"failureDomain": 7})


@pytest.mark.parametrize("someone", [splits_the_group, holds_up_a_deletion, garbles_a_machine])
async def test_a_second_purchase_is_caught_in_a_troubled_group(world, us, someone):
    await someone(world, us)
    await order_a_node(us)

    await us.buy_for_pending_pods()

    assert "had room on one of ['a node of a']" in us.findings(2)[0]


async def test_a_node_is_promised_until_its_gpus_are_there(world, us):
    await world.change_group("a", gpus=1, gpu_delay_seconds=300, taints=[f"{GPU}:NoSchedule"])
    await order_a_node(us, resources={GPU: "1"}, tolerates=[GPU])

    await world.until_nodes("a", 3)
    await us.buy_for_pending_pods()

    assert "had room on" in us.findings(2)[0]


@pytest.mark.parametrize(("zone", "is_twice"), [("east", True), ("west", False)])
async def test_a_pod_has_room_only_in_the_zone_of_its_volume(world, us, zone, is_twice):
    await world.change_group("a", labels={ZONE: "east"})
    await world.add_volume("data", topology={ZONE: zone})
    await order_a_node(us, claims=["data"])

    await us.buy_for_pending_pods()

    assert bool(us.findings(2)) == is_twice


@pytest.mark.parametrize(("cpu", "is_overdue"), [("2", False), ("2100m", True)])
async def test_a_soft_taint_may_stay_only_on_an_underused_node(world, us, cpu, is_overdue):
    node = name_of(us.machines[0])
    await us.soft_taint(node)
    await world.add_pod("web", on=node, cpu=cpu)

    await asyncio.sleep(21 * 60)

    assert bool([*us.checker.traces.overdue()]) == is_overdue


@pytest.mark.parametrize(
    ("seconds_later", "marked", "unexcused"), [(0, 1, 0), (0, 2, 1), (600, 1, 1)]
)
async def test_a_late_mark_excuses_one_machine_for_a_slot_just_taken_back(
    world, us, seconds_later, marked, unexcused
):
    await world.upgrade_control_plane()
    await world.scale_group("a", 3)
    await us.take_back_a_slot()
    await asyncio.sleep(seconds_later)

    for name in map(name_of, us.machines[:marked]):
        await world.mark(name)
        await world.cluster_api_connection.delete(world.ref(MACHINES, name))

    assert len(us.findings(3)) == unexcused


async def test_a_trace_may_stay_on_a_bad_group_only_if_we_may_not_patch_it(world, us):
    await world.annotate(world.groups["a"].resource, "a", GROUP_RECEIPT, "1")
    history = us.checker.history

    assert [*unrest(history, us.settings, ["a"])]
    assert not [*unrest(history, us.settings, ["a"], forbidden={"a"})]


@pytest.mark.parametrize(("zones", "could_run"), [(["east"], False), (["east", "west"], True)])
async def test_a_spread_pod_could_run_only_in_the_emptier_zone(world, us, zones, could_run):
    await world.add_node("full", zone="west", node_cpu="1")
    await world.add_group("b", zone="east", replicas=1)
    await world.add_group("c", zone=zones[-1])
    await world.add_workload("web", replicas=2, cpu="3", spread_over=ZONE)
    await asyncio.sleep(1)

    findings = unrest(us.checker.history, us.settings, [])

    assert any("is pending" in finding for finding in findings) == could_run
