"""`capstan run` as a process, on the real control plane."""

import json
import signal
import socket

import aiohttp
import pytest

from controller.kube.api import NotFound, Ref
from controller.kube.resources import LEASES
from store.reader import LogReader
from tests.service import STATUS, kubernetes_events, samples, status_of
from tests.testbed.capstan import Capstan
from tests.testbed.collector import Collector
from tests.testbed.process import free_port

LEASE = Ref(LEASES, "kube-system", "cluster-autoscaler")


async def fetch(port, path):
    try:
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}") as answer:
            return answer.status, await answer.text()
    except aiohttp.ClientConnectionError:
        return None, ""


async def until_status(process, port, path, status):
    async def answers():
        return (await fetch(port, path))[0] == status

    await process.until(answers, f"{status} from {path}")


async def test_a_scale_up_shows_in_every_report_and_sigterm_ends_it_cleanly(
    real_cluster, control_plane, capstan
):
    api, port = real_cluster.workload, free_port()
    await real_cluster.add_group("a", maximum=3)
    with Collector() as collector:
        flags = f"--kubeconfig={control_plane.kubeconfig}", "--logging-format=json"
        process = capstan.run(*flags, "--kube-client-qps=50", env=collector.environment, port=port)
        await until_status(process, port, "/ready-check", 200)
        await real_cluster.add_workload("web", cpu="3")
        await process.until(
            lambda: "scale-up" in [span.name for span in collector.spans], "a trace"
        )

    assert await fetch(port, "/health-check") == (200, "OK")
    metrics = samples((await fetch(port, "/metrics"))[1])
    assert metrics["cluster_autoscaler_scaled_up_nodes_total"] == 1
    assert metrics["process_resident_memory_bytes"] > 0
    assert (await status_of(api))["autoscalerStatus"] in ("Initializing", "Running")

    assert await process.terminate() == 0
    lines = [json.loads(line) for line in process.output.splitlines()]
    [decided] = [line for line in lines if line.get("event") == "ScaleUpDecided"]
    root, *steps = collector.trace(decided["trace_id"])
    assert {"pods-pending", "write-replicas", "start-node"} <= {span.name for span in steps}
    assert {span.parent_id for span in steps} == {root.span_id}
    told = {
        (event["involvedObject"]["kind"], event["reason"])
        for event in await kubernetes_events(api)
        if event["message"].endswith(f"(decision #{decided['decision']})")
    }
    assert told == {
        ("Pod", "TriggeredScaleUp"),
        ("MachineDeployment", "ScaledUpGroup"),
        ("ConfigMap", "ScaledUpGroup"),
    }
    assert (await api.get(LEASE))["spec"]["holderIdentity"] == ""
    with pytest.raises(NotFound):
        await api.get(STATUS)
    with LogReader(capstan.store) as log:
        assert log.get(log.head.seq).type == "ControllerStopped"
        assert log.latest_checkpoint().seq == log.head.seq


async def test_a_rotated_token_is_picked_up_and_a_stolen_lease_ends_the_process(
    real_cluster, control_plane, capstan, tmp_path
):
    await real_cluster.add_group("a", maximum=3)
    await real_cluster.add_workload("web", cpu="3")
    port, mounted = free_port(), control_plane.write_kubeconfig(tmp_path / "mounted", "expired")
    process = capstan.run(
        f"--kubeconfig={mounted}",
        f"--cloud-config={control_plane.kubeconfig}",
        "--kube-client-qps=50",
        "--leader-elect-retry-period=200ms",
        port=port,
    )
    await process.until_output("401")
    assert await real_cluster.replicas("a") == 0

    control_plane.write_kubeconfig(tmp_path / "new", control_plane.token).replace(mounted)
    await process.until(lambda: real_cluster.replicas("a"), "the scale-up")

    await real_cluster.workload.patch(LEASE, {"spec": {"holderIdentity": "rival"}})
    assert await process.exit_status() == 1
    assert process.output.splitlines()[-1].startswith("capstan: lost the Lease, last held by rival")
    assert "Traceback" not in process.output
    assert control_plane.token not in process.output


@pytest.fixture
def lone_capstan(tmp_path):
    command = Capstan(tmp_path)
    yield command
    command.stop()


async def test_probes_fail_without_a_cluster_and_sigint_still_ends_it_cleanly(lone_capstan):
    port = free_port()
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        process = lone_capstan.run(
            f"--kubernetes={nowhere}", "--dry-run", "--max-startup-time=1ms", port=port
        )
        await until_status(process, port, "/health-check", 500)
        assert (await fetch(port, "/ready-check"))[0] == 503
        assert (await fetch(port, "/debug/pprof"))[0] == 404
        process.send(signal.SIGINT)
        assert await process.exit_status() == 0
    assert "Capstan stopped" in process.output


async def test_a_port_in_use_is_one_clear_line(lone_capstan):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        assert await lone_capstan.command("run", f"--address={address}") == (
            1,
            f"capstan: cannot serve metrics and health checks on {address}: "
            "Address already in use. Choose another --address.\n",
        )
    assert not lone_capstan.store.exists()
