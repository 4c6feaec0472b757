"""Standing by, health, a full log, and stopping."""

import asyncio
import logging

import pytest

from controller.kube.api import NotFound, Ref
from controller.kube.resources import LEASES
from controller.model.event import Fact, Gone
from controller.model.events.lifecycle import (
    ControllerStarted,
    ControllerStopped,
    EventsDropped,
    ViewLost,
    ViewSynced,
)
from controller.model.events.removal import MachineRemoved, RemovalDecided
from controller.model.events.scale_up import ReplicasWritten, ScaleUpDecided
from controller.runtime.leadership import LeaseLost
from controller.runtime.service import SHUTDOWN_SECONDS
from store.errors import LogFullError, StoreError
from tests.service import QUICK_SCALE_DOWN, STATUS, Replica

pytestmark = pytest.mark.virtual_time

LEASE = Ref(LEASES, "kube-system", "cluster-autoscaler")


async def holder(world):
    return (await world.workload.get(LEASE))["spec"]["holderIdentity"]


def writes_of(world, *clients):
    return [write for write in world.workload_server.history if write.client in clients]


async def our_annotations(world, group):
    objects = [await world.group(group), *await world.machines(group)]
    pairs = (pair for each in objects for pair in each["metadata"].get("annotations", {}).items())
    return [key for key, value in pairs if key.endswith("/capstan") or value == "capstan"]


async def test_a_stop_is_logged_and_checkpointed_and_frees_the_lease(world, replica):
    await world.add_group("a", replicas=1)
    await replica.start()
    await asyncio.sleep(20)

    assert await replica.stop() < 1
    assert isinstance(replica.entries[-1].event, ControllerStopped)
    assert replica.journal.checkpointed == replica.entries[-1].seq
    assert await holder(world) == ""
    with pytest.raises(NotFound):
        await world.workload.get(STATUS)


async def test_a_standby_is_alive_and_ready_and_writes_nothing(world, replica, tmp_path):
    await world.add_group("a", maximum=5)
    await replica.start()
    standby = Replica(world, tmp_path, "standby")
    standby.launch(max_startup_time="10s")
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1)

    assert (standby.service.liveness_failure(), standby.service.readiness_failure()) == ("", "")
    assert (standby.metrics()["capstan_leader"], replica.metrics()["capstan_leader"]) == (0, 1)
    assert not [name for name in standby.metrics() if name.startswith("cluster_autoscaler")]
    assert await standby.stop() < 1
    told = [type(each.event) for each in standby.entries if not isinstance(each.event, Fact | Gone)]
    assert told == [ControllerStarted, ViewLost, ControllerStopped]
    assert not writes_of(world, "standby", "standby-reports")
    assert await holder(world) == "capstan-1"


async def test_a_process_that_may_not_read_the_lease_is_not_ready(replica):
    replica.api.refuse(403, kind="Lease")
    replica.launch()
    await asyncio.sleep(60)
    assert replica.service.readiness_failure() == "the Lease has not been read yet"


async def test_a_standby_need_not_wait_for_a_released_lease_to_expire(world, replica, tmp_path):
    await replica.start()
    standby = Replica(world, tmp_path, "standby")
    standby.launch()
    await asyncio.sleep(5)
    await replica.stop()
    await standby.until(lambda: standby.logged(ViewSynced), within=4)
    await standby.stop()


async def test_a_standby_takes_over_without_listing_the_large_kinds(world, replica, tmp_path):
    await world.add_group("a", maximum=5)
    await replica.start()
    standby = Replica(world, tmp_path, "standby")
    standby.launch(max_startup_time="10s")
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1)
    before = standby.api.requests.copy()

    await replica.stop()
    await world.add_workload("api", cpu="3")
    await standby.until(lambda: standby.metrics()["capstan_leader"])
    assert standby.service.liveness_failure() == ""
    await standby.until(lambda: standby.logged(ReplicasWritten), within=1)

    listed = {kind for verb, kind in standby.api.requests - before if verb == "list"}
    assert "MachineDeployment" in listed
    assert listed.isdisjoint({"Pod", "Node", "Machine"})
    assert await world.replicas("a") == 2
    await standby.stop()


async def test_a_lost_lease_ends_the_service_and_all_its_writes(world, replica):
    await world.add_group("a", maximum=5)
    await replica.start()
    replica.api.refuse(500, kind="Lease")
    with pytest.RaisesGroup(pytest.RaisesExc(LeaseLost, match="--leader-elect-renew-deadline")):
        async with asyncio.timeout(11):
            await replica.task

    written = len(writes_of(world, "capstan", "capstan-reports"))
    await world.add_workload("web", cpu="3")
    await asyncio.sleep(60)
    assert len(writes_of(world, "capstan", "capstan-reports")) == written


async def test_a_stop_finishes_the_write_in_hand_and_decides_nothing_new(world, replica):
    await world.add_group("a", maximum=5)
    await replica.start()
    replica.api.refuse(503, verb="patch", kind="MachineDeployment", times=5)
    await world.add_workload("web", cpu="3")
    await replica.until_logged(ScaleUpDecided)
    replica.signal()
    await world.add_workload("api", cpu="3")
    await replica.stop()

    assert len(replica.logged(ReplicasWritten)) == len(replica.logged(ScaleUpDecided)) == 1
    assert await world.replicas("a") == 1


async def test_a_stop_is_bounded_when_no_server_answers(world, replica, caplog):
    await world.add_group("a", maximum=5)
    await replica.start(leader_elect=False)
    await world.add_workload("web", cpu="3")
    replica.api.latency_seconds = replica.spare_api.latency_seconds = 3600
    await replica.until_logged(ScaleUpDecided)

    assert SHUTDOWN_SECONDS <= await replica.stop() <= 20
    assert "middle of a write to MachineDeployment/default/a" in caplog.text
    assert replica.logged(ControllerStopped)


@pytest.mark.parametrize(
    ("verb", "kind"),
    [
        ("patch", "Node"),
        ("patch", "Machine"),
        ("delete", "Machine"),
        ("patch", "MachineDeployment"),
    ],
)
async def test_a_stop_in_mid_removal_leaves_no_hook_and_no_needless_taint(
    world, replica, verb, kind
):
    await world.add_group("a", replicas=2, minimum=1)
    replica.api.after_write(lambda request: replica.signal(), verb=verb, kind=kind)
    await replica.start(max_bulk_soft_taint_count=0, **QUICK_SCALE_DOWN)
    await replica.until(replica.task.done)

    assert replica.logged(RemovalDecided)
    assert await our_annotations(world, "a") == []
    deleted = [m for m in await world.machines("a") if "deletionTimestamp" in m["metadata"]]
    fenced = [node for node in await world.node_names() if await world.taint_keys(node)]
    assert set(fenced) <= {machine["metadata"]["name"] for machine in deleted}
    await replica.start(**QUICK_SCALE_DOWN)
    await replica.until_logged(MachineRemoved)
    assert await world.replicas("a") == len(await world.machines("a")) == 1


async def test_a_start_that_never_sees_the_cluster_is_unready_and_then_unhealthy(replica):
    refusal = replica.api.refuse(403, verb="list", kind="Pod")
    replica.launch(max_startup_time="2m", max_failing_time="10s")
    await asyncio.sleep(110)
    assert replica.service.liveness_failure() == ""
    assert "forbids reading pods" in replica.service.readiness_failure()

    await asyncio.sleep(20)
    assert replica.service.liveness_failure().startswith("--max-startup-time=2m has passed")
    refusal.lift()
    await replica.until(
        lambda: not replica.service.liveness_failure() + replica.service.readiness_failure()
    )


async def test_an_idle_controller_stays_healthy_and_one_without_sight_does_not(replica):
    await replica.start(leader_elect=False, max_inactivity="30s", max_failing_time="1m")
    await asyncio.sleep(300)
    assert replica.service.liveness_failure() == ""

    replica.api.disconnect()
    await asyncio.sleep(90)
    assert replica.service.liveness_failure().startswith(
        "--max-failing-time=1m has passed: the view of"
    )
    assert replica.service.readiness_failure() == ""
    assert 80 < replica.metrics()["capstan_view_stale_seconds"] <= 90
    assert replica.metrics()["cluster_autoscaler_cluster_safe_to_autoscale"] == 0

    replica.api.reconnect()
    await replica.until_logged(ViewSynced, 2)
    await asyncio.sleep(1)
    assert (
        replica.service.liveness_failure(),
        replica.metrics()["capstan_view_stale_seconds"],
    ) == ("", 0)


async def test_a_leader_whose_volume_is_broken_makes_way_within_minutes(replica, monkeypatch):
    async def broken(records):
        raise StoreError("disk I/O error")

    await replica.start()
    monkeypatch.setattr(replica.journal.log, "append", broken)
    await replica.world.add_group("workers")

    await replica.until(replica.service.liveness_failure, within=180)
    assert "disk I/O error" in replica.service.liveness_failure()


async def test_a_loop_that_hangs_is_unhealthy(world, replica, monkeypatch):
    await replica.start(max_inactivity="30s")
    monkeypatch.setattr(replica.journal.log, "append", lambda records: asyncio.Event().wait())
    await world.add_pod("any")
    await asyncio.sleep(31)
    assert (
        replica.service.liveness_failure()
        == "--max-inactivity=30s has passed: the loop has stalled"
    )


async def test_nothing_is_written_while_the_workload_server_refuses_our_token(world, replica):
    await world.add_group("a", maximum=5)
    await replica.start(leader_elect=False)
    expired = [replica.api.refuse(401, kind=kind) for kind in ("Pod", "Node")]
    replica.api.cut_watches()
    await replica.until_logged(ViewLost)
    await world.add_workload("web", cpu="3")
    await asyncio.sleep(120)
    assert await world.replicas("a") == 0

    for refusal in expired:
        refusal.lift()
    await world.until_running("web", 1)


class FullVolume:
    """Appends fail until `free` is called."""

    def __init__(self, log, monkeypatch):
        self.is_full = True
        append = log.append

        async def append_unless_full(records):
            if self.is_full:
                raise LogFullError("the disk is full")
            await append(records)

        monkeypatch.setattr(log, "append", append_unless_full)

    def free(self):
        self.is_full = False


async def test_a_full_log_stops_all_action_until_there_is_room(world, replica, caplog):
    caplog.set_level(logging.INFO, "controller.runtime.maintenance")
    await world.add_group("a", maximum=5)
    await replica.start()
    limit = "PRAGMA max_page_count={}".format
    await replica.driver.run(lambda db: db.execute(limit(1)).fetchall())
    for index in range(100):
        await world.add_pod(f"filler-{index}", cpu=f"{index + 1}m")
        if replica.journal.failure:
            break
    await world.add_workload("web", replicas=40, cpu="100m")
    await replica.until(lambda: replica.journal.failure)
    replicas = await world.replicas("a")
    await world.add_workload("big", cpu="3900m")
    await asyncio.sleep(120)
    assert await world.replicas("a") == replicas
    assert replica.metrics()["capstan_log_writable"] == 0

    await replica.driver.run(lambda db: db.execute(limit(2**30)).fetchall())
    await world.until_running("big", 1)
    assert replica.metrics()["capstan_log_writable"] == 1
    told = [record.message[:19] for record in caplog.records if record.name.endswith("maintenance")]
    assert told == ["Nothing is acted on", "The log can be writ"]


async def test_a_failed_append_starts_retention_at_once(world, replica, monkeypatch):
    await replica.start(observation_retention="1s")
    await world.add_pod("old")
    await asyncio.sleep(1)
    await replica.journal.checkpoint()
    await asyncio.sleep(5)
    volume = FullVolume(replica.journal.log, monkeypatch)
    await world.add_pod("new")
    await asyncio.sleep(1)

    kept = [record.seq async for page in replica.journal.log.read() for record in page]
    assert len(kept) < len(replica.entries)
    volume.free()
    await replica.until(lambda: replica.logged(EventsDropped), within=70)


async def test_the_log_counts_as_writable_again_though_nothing_waits_to_be_logged(
    replica, monkeypatch
):
    await replica.start()
    volume = FullVolume(replica.journal.log, monkeypatch)
    with pytest.raises(LogFullError):
        await replica.journal.record([ViewSynced()])
    volume.free()
    await replica.until(lambda: replica.journal.failure is None, within=10)
