"""Replicas share out the Clusters, and take over from each other."""

import asyncio
from collections import Counter
from itertools import pairwise

import pytest

from controller.fleet.leases import FleetLeases
from controller.fleet.process import standby_for
from controller.fleet.sharding import Sharding, fair_share
from controller.model.events.lifecycle import ControllerStarted
from controller.model.events.removal import MachineRemoved, RemovalDecided
from controller.runtime.standby import STANDBY_MARK
from controller.simulation.documents import dig
from tests.acting.removal.rig import traces
from tests.fleet.rig import Process, until_hooked
from tests.service import QUICK_SCALE_DOWN

virtual_time = pytest.mark.virtual_time


@pytest.mark.parametrize(
    ("held", "total", "shares"),
    [
        ({"x": 0}, 3, {"x": 3}),
        ({"x": 0, "y": 0}, 1, {"x": 1, "y": 0}),
        ({"x": 0, "y": 1}, 1, {"x": 0, "y": 1}),
        ({"x": 0, "y": 2, "z": 2}, 4, {"x": 1, "y": 2, "z": 1}),
        ({"x": 33, "y": 33, "z": 34}, 100, {"x": 33, "y": 33, "z": 34}),
    ],
)
def test_shares_are_even_and_move_as_little_as_possible(held, total, shares):
    assert {replica: fair_share(held, total, replica) for replica in held} == shares


def spread(*processes):
    return sorted(len(process.leading()) for process in processes)


def resizes(fleet):
    writes = [w for w in fleet.server.history if w.ref.resource.kind == "MachineDeployment"]
    sizes = [
        (w.client, *(dig(d, "spec.replicas") for d in (w.before, w.after)))
        for w in writes
        if w.before
    ]
    return [(client, before, after) for client, before, after in sizes if before != after]


@virtual_time
async def test_replicas_that_start_together_take_even_shares_and_keep_them(fleet):
    await fleet.add("a", "b", "c", "d")
    replicas = [fleet.process(name).launch() for name in ("one", "two", "three")]

    await fleet.until(lambda: spread(*replicas), equals=[1, 1, 2], within=10)
    await asyncio.sleep(60)

    assert [len(fleet.store.events(name, ControllerStarted)) for name in "abcd"] == [1] * 4
    assert replicas[0].metrics()["capstan_fleet_replicas"] == 3
    assert replicas[0].metrics()["capstan_fleet_clusters"] == 4


@virtual_time
async def test_a_replica_that_joins_is_handed_its_share_one_cluster_at_a_time(fleet):
    await fleet.add("a", "b", "c", "d")
    one = await fleet.start()

    two = fleet.process("two").launch()
    await fleet.until(lambda: spread(one, two), equals=[2, 2], within=15)
    await asyncio.sleep(60)

    leases = [w for w in fleet.server.history if w.ref.resource.kind == "Lease" and w.after]
    released = [w.at for w in leases if not w.after["spec"]["holderIdentity"]]
    assert len(released) == 2
    assert all((later - first).total_seconds() >= 2 for first, later in pairwise(released))


@virtual_time
async def test_a_replica_that_stops_hands_over_at_once(fleet):
    await fleet.add("a", "b")
    one, two = (fleet.process(name).launch() for name in ("one", "two"))
    await fleet.until(lambda: spread(one, two), equals=[1, 1])

    await one.stop()

    await fleet.until(two.leading, equals=["a", "b"], within=2)
    assert Counter(fleet.holders().values()) == {"two": 3}


@virtual_time
@pytest.mark.parametrize(
    ("verb", "kind"), [("patch", "Machine"), ("delete", "Machine"), ("patch", "MachineDeployment")]
)
async def test_a_replica_that_dies_in_mid_removal_is_succeeded_within_20_seconds(fleet, verb, kind):
    await fleet.add("a", "b", nodes=2)
    one, two = (fleet.process(name, **QUICK_SCALE_DOWN).launch() for name in ("one", "two"))
    await fleet.until(lambda: spread(one, two), equals=[1, 1])
    [name] = one.leading()
    cluster, group = fleet.clusters[name], f"{name}-workers"
    before = await cluster.machine_names(group)

    await until_hooked(one, verb, kind)
    await one.kill()

    await fleet.until(two.leading, equals=["a", "b"], within=20)
    [removed] = await fleet.until(lambda: fleet.store.events(name, MachineRemoved))
    await asyncio.sleep(60)
    [decided] = fleet.store.events(name, RemovalDecided)
    assert [victim.machine for victim in decided.victims] == [removed.machine]
    assert await cluster.machine_names(group) == [m for m in before if m not in removed.machine]
    assert [sizes for _, *sizes in resizes(fleet)] == [[2, 1], [2, 1]]
    assert await traces(cluster) == []
    assert set(fleet.holders().values()) == {"two"}


@virtual_time
async def test_the_replica_that_takes_over_continues_an_idle_timer(fleet):
    await fleet.add("a", nodes=2)
    settings = {"scale_down_unneeded_time": "4m", "scale_down_delay_after_add": "0"}
    one = await fleet.start(**settings)
    fleet.process("two", **settings).launch()
    await asyncio.sleep(200)

    await one.kill()

    await fleet.until(lambda: fleet.store.events("a", RemovalDecided), within=150)


@virtual_time
async def test_a_replica_that_is_cut_off_from_the_management_cluster_stops_first(fleet):
    [a] = await fleet.add("a")
    one = await fleet.start()
    two = fleet.process("two").launch()
    await asyncio.sleep(5)

    one.management.disconnect()
    await fleet.until(two.leading, equals=["a"], within=20)
    await asyncio.sleep(10)

    writers = [w.client for w in a.workload_server.history if w.client in ("one", "two")]
    assert writers == sorted(writers)
    assert one.leading() == []


@virtual_time
async def test_the_share_of_a_replica_that_takes_nothing_does_not_go_unserved(fleet):
    await fleet.add("a", "b")
    leases = FleetLeases(fleet.process("idler").context, "idler")
    presence = leases.lease(leases.own_name)
    await presence.acquire()
    keeping = asyncio.create_task(presence.keep())

    one = fleet.process().launch()
    await fleet.until(one.leading, equals=["a", "b"], within=10)
    await asyncio.sleep(120)
    keeping.cancel()

    assert [len(fleet.store.events(name, ControllerStarted)) for name in "ab"] == [1, 1]


@virtual_time
async def test_a_deleted_lease_does_not_count_as_held_when_its_cluster_returns(fleet):
    one = fleet.process()
    sharding = Sharding(one.context, "one")
    assert await sharding.lease("default/a").try_to_acquire()
    await sharding.forget("default/a")

    one.management.refuse(409, kind="Lease")

    assert not await sharding.lease("default/a").try_to_acquire()


@virtual_time
async def test_two_fleets_that_select_one_cluster_do_not_both_act(fleet):
    await fleet.add("a")
    await fleet.start()
    other = fleet.process("other", fleet_name="other", store=fleet.store.elsewhere()).launch()
    await asyncio.sleep(30)

    assert await fleet.is_growing("a")
    assert other.metrics()["capstan_leader{cluster=default/a}"] == 0
    assert resizes(fleet) == [("one", 1, 2)]


@virtual_time
async def test_a_standby_serves_the_fleet_only_while_no_regular_replica_lives(fleet):
    await fleet.add("a")
    regular = await fleet.start("regular")
    standby = Process(fleet, f"host{STANDBY_MARK}1", fleet.store.elsewhere(), standby=True)
    standby.replica = standby_for(standby.context, lambda replica=standby.replica: replica)
    standby.launch()
    await asyncio.sleep(120)
    assert (regular.leading(), standby.leading()) == (["a"], [])

    await regular.kill()
    await asyncio.sleep(60)
    assert standby.leading() == ["a"]

    regular = await fleet.start("back")
    await asyncio.sleep(20)
    assert (regular.leading(), standby.leading()) == (["a"], [])
    await standby.stop()
