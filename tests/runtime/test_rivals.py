"""Who leads: Cluster Autoscaler in any namespace, a regular replica, or a standby."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial
from itertools import count

import pytest

from controller.kube.api import Ref
from controller.kube.connections import Connections
from controller.kube.lease import Lease, LeaseTiming
from controller.kube.resources import LEASES
from controller.model.events.lifecycle import ControllerStopped
from controller.model.events.removal import RemovalAbandoned
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.settings import Settings
from controller.runtime.journal import Journal
from controller.runtime.leadership import LeaseLost, lease_for
from controller.runtime.service import Service
from controller.runtime.standby import STANDBY_MARK, Standby, heartbeats_on_lease
from controller.runtime.supervisor import Supervisor
from controller.telemetry.meters import Meters
from store.drivers import InlineDriver
from store.writer import LogWriter

pytestmark = pytest.mark.virtual_time

NAME = "cluster-autoscaler"


@pytest.fixture
async def stand():
    """Lets a Lease stand for election, and fails the test if two ever lead at once."""
    leases, tasks = [], []

    async def serve(lease):
        await lease.acquire()
        await lease.keep()

    async def referee():
        while True:
            assert sum(lease.held for lease in leases) < 2
            await asyncio.sleep(0.25)

    def start(lease):
        leases.append(lease)
        tasks.append(asyncio.create_task(serve(lease)))
        return tasks[-1]

    watching = asyncio.create_task(referee())
    yield start
    assert not watching.done(), "two led at once"
    for task in (watching, *tasks):
        task.cancel()


def theirs(world, namespace):
    api, timing = world.workload_server.client("theirs"), LeaseTiming()
    return Lease(api, world.clock, namespace=namespace, name=NAME, identity="theirs", timing=timing)


def ours(world, identity="ours", api=None, **settings):
    api = api or world.workload_server.client(identity)
    return lease_for(api, world.clock, Settings(**settings), identity)


@pytest.mark.parametrize("namespace", ["kube-system", "autoscaling"])
async def test_we_wait_for_cluster_autoscaler_and_then_it_waits_for_us(world, stand, namespace):
    process = stand(old := theirs(world, namespace))
    await asyncio.sleep(1)
    term = stand(capstan := ours(world))
    await asyncio.sleep(60)
    assert (old.held, capstan.held, capstan.holder) == (True, False, "theirs")

    process.cancel()
    await asyncio.sleep(20)
    assert capstan.held

    stand(back := theirs(world, namespace))
    await asyncio.sleep(60)
    assert (back.held, capstan.held) == (False, True)

    term.cancel()
    await capstan.release()
    await asyncio.sleep(3)
    assert back.held


async def test_we_stop_at_once_for_one_that_makes_a_new_lease(world, replica):
    await replica.start()

    assert await theirs(world, "autoscaling").try_to_acquire()

    async with asyncio.timeout(0.5):
        with pytest.raises(ExceptionGroup) as ended:
            await replica.task
    assert ended.group_contains(LeaseLost, match="theirs")


async def test_of_several_that_start_at_once_one_leads_and_another_follows_it(world, stand):
    leases = [ours(world, f"{each}{n}", namespace=each) for each in "ab" for n in (1, 2)]
    terms = {lease: stand(lease) for lease in leases}
    await asyncio.sleep(30)
    [leader] = [lease for lease in leases if lease.held]

    terms[leader].cancel()
    await asyncio.sleep(22)

    assert [lease.held for lease in leases if lease is not leader].count(True) == 1


async def test_we_keep_leading_if_another_namespaces_lease_is_deleted_or_cannot_be_written(
    world, stand
):
    for namespace in "ab":
        await (lease := theirs(world, namespace)).acquire()
        await lease.release()
    stand(capstan := ours(world))
    await asyncio.sleep(10)

    await world.workload.delete(Ref(LEASES, "a", NAME))
    await asyncio.sleep(60)

    assert capstan.held


async def test_a_lease_elsewhere_can_be_declared_none_of_our_business(world):
    await theirs(world, "other").acquire()

    assert await ours(world, any_namespace=False).try_to_acquire()


async def test_roles_that_allow_no_list_do_not_stop_scaling(world, stand, caplog):
    api = world.workload_server.client("ours")
    api.refuse(403, verb="list", kind="Lease")
    stand(capstan := ours(world, api=api))
    await asyncio.sleep(60)

    assert capstan.held
    assert caplog.text.count("may not be listed") == 1


@pytest.fixture
def standby_meters():
    return Meters()


@pytest.fixture
async def standby(world, tmp_path, standby_meters):
    """Running. The value is the list of what it has logged."""
    api, settings, entries = world.workload_server.client("standby"), Settings(standby=True), []
    may_lead = asyncio.Event()

    @asynccontextmanager
    async def service():
        async with LogWriter(tmp_path / "standby.db", driver=InlineDriver()) as log:
            journal = await Journal.restore(log, world.clock)
            journal.subscribe(entries.extend)
            yield Service(
                Connections(api, api, "", "", api, api),
                journal,
                settings=settings,
                clock=world.clock,
                identity=f"host{STANDBY_MARK}1",
                metrics=standby_meters.scope(),
                send_span=None,
                may_lead=may_lead,
            )

    stop, signs = asyncio.Event(), partial(heartbeats_on_lease, api, settings)
    standing_by = Standby(lambda: Supervisor(service), signs, settings, world.clock, may_lead)
    task = asyncio.create_task(standing_by.run(stop))
    yield entries
    stop.set()
    await task


def scale_ups(entries):
    return sum(isinstance(entry.event, ScaleUpDecided) for entry in entries)


async def test_a_standby_lets_a_replica_restart(world, replica, standby):
    await replica.start()
    await asyncio.sleep(120)
    await replica.stop()
    await asyncio.sleep(20)
    await replica.start()
    await asyncio.sleep(120)

    assert not any(write.client == "standby" for write in world.workload_server.history)
    assert isinstance(standby[-1].event, ControllerStopped)


async def test_a_standby_scales_within_a_minute_and_hands_back_each_time(world, replica, standby):
    await world.add_group("workers")
    await replica.start()

    for turn in (1, 2):
        await replica.kill()
        await world.add_workload(f"web{turn}", cpu="3")
        await world.until(lambda turn=turn: scale_ups(standby) == turn, within=60)
        began = world.clock.monotonic()
        await replica.start()
        assert world.clock.monotonic() - began < 10
        await asyncio.sleep(300)
        assert await world.replicas("workers") == turn

    assert (scale_ups(replica.entries), await world.pending_pods()) == (0, [])


async def test_the_metrics_say_when_a_standby_leads(replica, standby, standby_meters):
    await replica.start()
    assert replica.metrics()["capstan_standing_in"] == 0

    await replica.kill()
    await asyncio.sleep(60)
    assert b"capstan_standing_in 1" in standby_meters.scrape()

    await replica.start()
    assert b"capstan_standing_in 1" not in standby_meters.scrape()


def hang_after_a_write(api, patch, number):
    """Counts the writes to Cluster API's objects. The event is set once that one has been made."""
    hangs, numbers = asyncio.Event(), count(1)

    async def write(send, ref, *args, **options):
        answer = await send(ref, *args, **options)
        if ref.resource.kind.startswith("Machine") and next(numbers) == number:
            hangs.set()
            await asyncio.Event().wait()
        return answer

    for verb in ("patch", "delete"):
        patch.setattr(api, verb, partial(write, getattr(api, verb)))
    return hangs


@pytest.mark.parametrize("number", [1, 2, 3], ids=["hook", "delete", "decrement"])
async def test_a_removal_that_a_standby_has_overtaken_takes_no_other_machine(
    world, replica, standby, monkeypatch, number
):
    await world.add_group("workers", replicas=3)
    await world.add_workload("web", replicas=2, cpu="3")
    with monkeypatch.context() as patch:
        hangs = hang_after_a_write(replica.api, patch, number)
        await replica.start(scale_down_unneeded_time="30s")
        await world.until(hangs.is_set, within=120)
        await replica.kill()
    await asyncio.sleep(120)
    # Replicas are then as the old log remembers them.
    await world.scale_workload("web", 3)
    await world.until_running("web", 3, within=300)
    machines = await world.machine_names("workers")

    await replica.start()
    await asyncio.sleep(120)

    assert (await world.replicas("workers"), await world.machine_names("workers")) == (3, machines)
    assert replica.logged(RemovalAbandoned)
