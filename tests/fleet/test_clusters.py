"""Clusters come, go, change and break under one replica."""

import asyncio
import logging

import pytest

from controller.kube.lease import Lease, LeaseTiming
from controller.kube.resources import SECRETS
from controller.model.events.lifecycle import ControllerStarted, ControllerStopped
from controller.model.events.scale_down import NodeUnneeded
from controller.model.names import SOFT_TAINT
from controller.simulation import kinds
from controller.telemetry.logs import TextFormatter
from store.errors import LogDeposedError
from tests.acting.removal.rig import traces
from tests.fleet.rig import kubeconfig, until_hooked
from tests.service import QUICK_SCALE_DOWN

pytestmark = pytest.mark.virtual_time


class SabotageError(Exception):
    pass


def other_autoscaler(cluster):
    return Lease(
        cluster.workload,
        cluster.clock,
        namespace="kube-system",
        name="cluster-autoscaler",
        identity="leftover",
        timing=LeaseTiming(),
    )


async def test_a_pod_grows_its_own_cluster_and_no_other(fleet):
    _, b = await fleet.add("a", "b")
    one = await fleet.start()

    assert await fleet.is_growing("a", within=1)

    assert await b.replicas("b-workers") == 1
    added = "cluster_autoscaler_scaled_up_nodes_total{cluster=default/%s}"
    await fleet.until(lambda: one.metrics()[added % "a"], equals=1)
    assert one.metrics()[added % "b"] == 0
    assert {span.attributes["capstan.cluster"] for span in one.spans} == {"default/a"}


async def test_a_log_holds_nothing_of_a_neighbour_in_the_same_namespace(fleet):
    await fleet.add("a", "neighbour")
    await fleet.start()
    assert await fleet.is_growing("neighbour")
    await fleet.clusters["neighbour"].until_nodes("neighbour-workers", 2)

    assert "a-workers" in repr(fleet.store.events("a"))
    assert "neighbour" not in repr(fleet.store.events("a"))


async def test_the_management_cluster_is_watched_once_for_all_clusters(fleet):
    await fleet.add("a", "b", "c")
    one = await fleet.start()
    await asyncio.sleep(100)

    for kind in ("Machine", "MachineSet", "MachineDeployment", "SimulatedMachineTemplate"):
        assert one.management.requests["watch", kind] == 1
    assert {verb for verb, kind in one.management.requests if kind == "Secret"} == {"get"}


async def test_changes_during_a_cut_of_the_shared_watch_are_not_missed(fleet):
    a, _ = await fleet.add("a", "b")
    one = await fleet.start()

    one.management.cut_watches()
    await a.change_group("a-workers", maximum=1)
    for _ in range(50):
        await asyncio.sleep(0.1)
        assert one.leading() == ["a", "b"]

    assert not await fleet.is_growing("a")
    assert await fleet.is_growing("b")


async def test_only_selected_clusters_are_served_and_a_new_one_needs_no_restart(fleet):
    await fleet.add("a", "b")
    await fleet.label("a", scaled="yes")
    one = await fleet.start(leading=["a"], fleet_selector="scaled=yes")
    assert not await fleet.is_growing("b")

    await fleet.add("c")
    await fleet.label("c", scaled="yes")

    await fleet.until(one.leading, equals=["a", "c"], within=5)
    assert not fleet.store.path("b").exists()


async def test_auto_discovery_selects_clusters_too(fleet):
    await fleet.add("a", "b")
    selectors = ["clusterapi:namespace=default,clusterName=b"]
    await fleet.start(leading=["b"], node_group_auto_discovery=selectors)

    assert await fleet.is_growing("b")
    assert "default.a" not in fleet.holders()


async def test_a_paused_cluster_waits(fleet):
    [a] = await fleet.add("a")
    await fleet.start()

    await a.pause("a-workers", "cluster")
    assert not await fleet.is_growing("a")
    await a.pause("a-workers", "cluster", paused=False)

    assert await fleet.is_growing("a")


@pytest.mark.parametrize("while_down", [False, True])
async def test_a_cluster_that_leaves_the_selector_keeps_no_trace(fleet, while_down):
    [a] = await fleet.add("a", nodes=2)
    await fleet.label("a", scaled="yes")
    one = await fleet.start(fleet_selector="scaled", scale_down_delay_after_add="0")
    assert SOFT_TAINT in str(await fleet.until(lambda: traces(a)))

    if while_down:
        await one.kill()
        fleet.process("two", fleet_selector="scaled").launch()
    await fleet.label("a", scaled=None)

    await fleet.until(lambda: "default.a" not in fleet.holders(), within=30)
    assert await traces(a) == []
    assert await other_autoscaler(a).try_to_acquire()
    assert "cluster=default/a" not in str([k for k in one.metrics() if "capstan_leader" in k])


async def test_our_hook_does_not_hold_up_the_deletion_of_an_unreachable_cluster(fleet):
    [a] = await fleet.add("a", nodes=2)
    one = await fleet.start(**QUICK_SCALE_DOWN)
    await until_hooked(one)

    a.workload_server.client("one").disconnect()
    await a.patch(kinds.CLUSTERS, "a", metadata={"finalizers": ["cluster.cluster.x-k8s.io"]})
    await a.delete(kinds.CLUSTERS, "a")

    await fleet.until(lambda: "default.a" not in fleet.holders(), within=60)
    assert "hook" not in str(await traces(a))


async def test_rotated_credentials_reach_the_running_controller(fleet):
    await fleet.add("a")
    one = await fleet.start()
    source = one.sources["https://a.test"]

    async def token(**asked):
        return dict((await source.load(**asked)).headers)["Authorization"]

    await fleet.set_kubeconfig("a", kubeconfig("https://a.test", {"token": "second"}))
    assert await token(rejected=True) == "Bearer second"
    await fleet.set_kubeconfig("a", kubeconfig("https://a.test", {"token": "third"}))
    await fleet.until(lambda: token(rejected=False), equals="Bearer third", within=11)

    assert len(fleet.store.events("a", ControllerStarted)) == 1


async def test_a_cluster_is_followed_to_its_new_endpoint(fleet):
    [a] = await fleet.add("a")
    one = await fleet.start()

    fleet.endpoints["https://moved.test"] = a.workload_server
    await fleet.set_kubeconfig("a", kubeconfig("https://moved.test"))

    await fleet.until(lambda: "https://moved.test" in one.sources, within=15)
    assert await fleet.is_growing("a")


async def test_a_secret_that_is_withdrawn_stops_its_cluster_until_it_is_back(fleet):
    a, _ = await fleet.add("a", "b")
    one = await fleet.start()
    secret = await a.management.get(a.ref(SECRETS, "a-kubeconfig"))

    await a.management.delete(a.ref(SECRETS, "a-kubeconfig"))
    await fleet.until(one.leading, equals=["b"], within=15)
    assert (
        "default/a-kubeconfig does not exist"
        in (await fleet.until(lambda: fleet.warnings_about("a")))[0]
    )
    assert len(fleet.store.events("a", ControllerStopped)) == 1

    del secret["metadata"]["resourceVersion"]
    await a.management.create(SECRETS, secret)
    await fleet.until(one.leading, equals=["a", "b"], within=35)


async def test_a_secret_that_leads_to_another_cluster_is_refused_before_any_harm(fleet):
    await fleet.add("a", "b")
    await fleet.set_kubeconfig("a", kubeconfig("https://b.test"))
    await fleet.start(leading=["b"])

    [warning] = await fleet.until(lambda: fleet.warnings_about("a"))

    assert "leads to the Nodes of Cluster default/b" in warning
    assert not fleet.store.path("a").exists()
    assert await fleet.is_growing("b")


async def test_an_annotation_overrides_a_flag_for_its_cluster_alone(fleet):
    await fleet.add("a", "b")
    await fleet.start()

    await fleet.set_flag("a", "max-nodes-total", "1")
    await fleet.until(lambda: len(fleet.store.events("a", ControllerStarted)), equals=2)

    assert not await fleet.is_growing("a")
    assert await fleet.is_growing("b")
    await fleet.set_flag("a", "max-nodes-total", None)
    assert await fleet.is_growing("a")


async def test_a_bad_annotation_is_reported_once_and_stops_only_its_cluster(fleet, caplog):
    await fleet.add("a", "b")
    await fleet.set_flag("a", "scale-down-enabled", "flase")
    caplog.handler.setFormatter(TextFormatter())
    one = await fleet.start(leading=["b"])
    await asyncio.sleep(120)

    [warning] = await fleet.warnings_about("a")
    [line] = [line for line in caplog.text.splitlines() if "Not autoscaled" in line]
    assert "scale-down-enabled='flase'" in warning
    assert line.endswith(f"{warning} cluster=default/a")
    assert one.metrics()["capstan_fleet_cluster_up{cluster=default/a}"] == 0
    assert one.metrics()["capstan_fleet_cluster_up{cluster=default/b}"] == 1

    await fleet.set_flag("a", "scale-down-enabled", "false")
    await fleet.until(one.leading, equals=["a", "b"], within=2)


@pytest.mark.parametrize("trouble", ["unreachable", "slow", "crashing"])
async def test_a_cluster_in_trouble_delays_no_other_and_recovers(fleet, trouble, caplog):
    a, _ = await fleet.add("a", "b")
    one = await fleet.start(max_failing_time="1m")
    connection = a.workload_server.client("one")
    if trouble == "unreachable":
        connection.disconnect()
    elif trouble == "slow":
        connection.latency_seconds = 25
    else:
        fleet.store.failure, fleet.store.failing = SabotageError(), "/a"
        await a.add_pod("anything")
    await asyncio.sleep(300)

    assert one.leading() == ["b"]
    assert await fleet.is_growing("b", within=1)
    assert (one.replica.liveness_failure(), one.replica.readiness_failure()) == ("", "")
    cause = "bug" if trouble == "crashing" else "connection"
    failures = f"capstan_fleet_cluster_failures_total{{cause={cause},cluster=default/a}}"
    assert 5 <= one.metrics()[failures] <= 25
    assert any(r.levelno == logging.ERROR for r in caplog.records) == (trouble == "crashing")

    connection.heal()
    connection.latency_seconds, fleet.store.failure = 0.001, None
    await fleet.until(one.leading, equals=["a", "b"], within=60)


async def test_another_autoscaler_keeps_the_fleet_from_acting_until_it_ends(fleet):
    a, _ = await fleet.add("a", "b")
    other = other_autoscaler(a)
    await other.acquire()
    keeping = asyncio.create_task(other.keep())
    one = await fleet.start(leading=["b"])

    assert not await fleet.is_growing("a", within=60)
    assert one.metrics()["capstan_leader{cluster=default/a}"] == 0
    keeping.cancel()

    assert await fleet.is_growing("a", within=20)
    assert not await other.try_to_acquire()


async def test_nothing_is_acted_on_while_the_database_is_away(fleet):
    await fleet.add("a")
    one = await fleet.start()

    fleet.store.go_away()
    await fleet.add("b")
    assert not await fleet.is_growing("a", within=60)
    assert not await fleet.is_growing("b", within=60)
    assert await fleet.warnings_about("b") == ["its log cannot be used"]
    assert one.replica.liveness_failure() == ""
    fleet.store.failure = None

    assert await fleet.is_growing("a", within=5)
    await fleet.until(lambda: fleet.clusters["b"].replicas("b-workers"), equals=2, within=35)


async def test_a_heir_without_a_database_takes_the_hooks_off(fleet):
    [a] = await fleet.add("a", nodes=2)
    one = await fleet.start(**QUICK_SCALE_DOWN)
    await until_hooked(one)
    await one.kill()
    fleet.store.go_away()

    fleet.process("two").launch()

    await fleet.until(lambda: traces(a), equals=[], within=120)
    assert await a.replicas("a-workers") == 2


async def test_a_writer_that_was_deposed_by_mistake_opens_its_log_again(fleet):
    await fleet.add("a", nodes=2)
    await fleet.start()
    await fleet.until(lambda: fleet.store.events("a", NodeUnneeded))

    fleet.store.failure = LogDeposedError("another process has opened the log")
    await fleet.clusters["a"].add_pod("anything")
    await fleet.until(lambda: fleet.warnings_about("a"), within=15)
    fleet.store.failure = None

    await fleet.until(lambda: len(fleet.store.events("a", ControllerStarted)), equals=2, within=5)


async def test_a_cluster_that_becomes_a_dry_run_keeps_no_trace(fleet):
    [a] = await fleet.add("a", nodes=2)
    await fleet.start(scale_down_delay_after_add="0")
    assert SOFT_TAINT in str(await fleet.until(lambda: traces(a)))

    await fleet.set_flag("a", "dry-run", "true")

    await fleet.until(lambda: traces(a), equals=[], within=30)
    assert not await fleet.is_growing("a")
    assert await other_autoscaler(a).try_to_acquire()


async def test_a_dry_run_writes_to_no_cluster(fleet):
    a, b = await fleet.add("a", "b", nodes=2)
    await fleet.set_flag("b", "dry-run", "false")
    one = await fleet.start(leading=["a"], dry_run=True)

    assert not await fleet.is_growing("a")
    await a.delete(kinds.CLUSTERS, "a")
    await fleet.until(one.leading, equals=[])
    await one.stop()

    servers = (fleet.server, a.workload_server, b.workload_server)
    assert [write for server in servers for write in server.history if write.client == "one"] == []


async def test_health_fails_only_when_the_management_cluster_is_lost_for_long(fleet):
    await fleet.add("a")
    one = await fleet.start(max_failing_time="2m")

    one.management.disconnect()
    await fleet.until(one.leading, equals=[], within=11)
    assert one.replica.liveness_failure() == ""
    await asyncio.sleep(125)
    assert "the Clusters cannot be watched" in one.replica.liveness_failure()

    one.management.reconnect()
    assert await fleet.is_growing("a", within=40)
    assert one.replica.liveness_failure() == ""
