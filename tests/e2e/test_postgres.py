"""Two replicas for one cluster, with their log in PostgreSQL."""

import signal

from controller.audit.states import state_at
from controller.kube.api import Ref
from controller.kube.resources import LEASES
from store.locations import logs_at, writer_at
from tests.e2e.test_scale_up import until_running
from tests.runtime.test_process import fetch, until_status
from tests.testbed.process import free_port

LEASE = Ref(LEASES, "kube-system", "cluster-autoscaler")


async def test_a_standby_waits_and_then_goes_on_with_the_log_through_an_outage(
    real_cluster, control_plane, capstan, postgres
):
    capstan.store, port = postgres.url, free_port()
    flags = f"--kubeconfig={control_plane.kubeconfig}", "--leader-elect-retry-period=200ms", "-v=4"
    await real_cluster.add_group("workers")
    leader = capstan.run(*flags, "--kube-client-qps=50")
    await leader.until_output("Acquired the Lease")
    standby = capstan.run(*flags, "--kube-client-qps=50", port=port)
    await until_status(standby, port, "/ready-check", 200)
    await real_cluster.add_workload("web", cpu="3")
    await leader.until(lambda: real_cluster.running_pods("web"), "the first pod to run")

    postgres.stop()
    await real_cluster.add_workload("api", cpu="3")
    await leader.until_output("Nothing is acted on until the log can be written")
    assert await leader.terminate() == 0
    await standby.until_output("Nothing is acted on until the log can be opened")
    assert await real_cluster.replicas("workers") == 1

    postgres.start()
    await standby.until(lambda: real_cluster.running_pods("api"), "the second pod to run")
    assert await real_cluster.replicas("workers") == 2
    metrics = (await fetch(port, "/metrics"))[1]
    async with writer_at(postgres.url):
        await real_cluster.add_workload("batch", cpu="3")
        assert await standby.exit_status() == 1
    assert "has been taken over" in standby.output.splitlines()[-1]
    assert await real_cluster.replicas("workers") == 2

    assert (await capstan.command("replay"))[0] == 0
    with logs_at(postgres.url) as logs, logs.reader("") as log:
        types, recorded = zip(*((each.type, each.body) for each in log.read()), strict=True)
    assert (types.count("ControllerStarted"), types.count("ScaleUpDecided")) == (2, 2)
    assert postgres.password not in f"{leader.output}{standby.output}{metrics}{recorded}"


async def test_a_successor_goes_on_from_what_it_has_followed_and_watched(
    real_cluster, control_plane, capstan, postgres
):
    capstan.store = postgres.url
    flags = f"--kubeconfig={control_plane.kubeconfig}", "--leader-elect-retry-period=200ms", "-v=4"
    await real_cluster.add_group("workers", replicas=1)
    await real_cluster.add_workload("old")
    leader = capstan.run(*flags)
    await leader.until_output("event=ViewSynced")
    successor = capstan.run(*flags)
    await successor.until_output("Ready to take over")

    # Frozen, the leader logs none of this, and its Lease is given up for it.
    leader.send(signal.SIGSTOP)
    await real_cluster.scale_workload("old", 0)
    await real_cluster.add_workload("web", replicas=2, cpu="3")
    await successor.until(lambda: real_cluster.pending_pods("web"), "a pod to wait")
    await real_cluster.workload.patch(LEASE, {"spec": {"holderIdentity": ""}})

    await until_running(successor, real_cluster, "web", 2)
    assert await real_cluster.replicas("workers") == 2
    assert "Taking over with current watches" in successor.output
    with logs_at(postgres.url) as logs, logs.reader("") as log:
        pods = state_at(log, log.head.seq).view.pods
    assert [key.split("-")[0] for key in pods] == ["default/web"] * 2
    assert (await capstan.command("verify"))[0] == (await capstan.command("replay"))[0] == 0
