"""`capstan run` with no flag but its kubeconfig, behind a proxy that cuts idle connections.

It takes a quarter of an hour, most of it the default ten minutes before an idle node goes.
"""

import asyncio
import time
from pathlib import Path

from controller.simulation.documents import is_deleting
from controller.simulation.provider import BootFault
from tests.benchmarks.measuring import heading, row
from tests.testbed.capstan import Capstan
from tests.testbed.cluster import running_cluster
from tests.testbed.control_plane import ControlPlane
from tests.testbed.definitions import definitions
from tests.testbed.proxy import Proxy
from tests.testbed.real_cluster_api import real_cluster_api_from_environment

IDLE_SECONDS = 35
EMPTY_NODES = 30
PATIENCE_SECONDS = 1200


def run(folder: Path, *flags):
    asyncio.run(_run(folder, flags))


async def _run(folder, flags):
    manager, capstan = real_cluster_api_from_environment(folder), Capstan(folder)
    heading(f"Default flags, with {'the real' if manager else 'the model of'} Cluster API")
    kinds = manager.definitions() if manager else definitions()
    async with (
        ControlPlane(folder / "plane", definitions=kinds) as plane,
        running_cluster(plane, plane, manager) as cluster,
        Proxy(plane.port, idle_seconds=IDLE_SECONDS) as proxy,
    ):
        await cluster.add_group("idle", replicas=EMPTY_NODES, maximum=EMPTY_NODES, **_only("idle"))
        await cluster.add_group("other", **_only("other"))
        await cluster.add_group("spot", provider="aws", fault=BootFault.OUT_OF_STOCK, **_only("a"))
        await cluster.add_group("on-demand", node_cpu="8", maximum=1, **_only("a"))
        user = {"token": plane.token}
        kubeconfig = plane.certificates.write_kubeconfig(folder / "via", proxy.url, user)
        process = capstan.run(f"--kubeconfig={kubeconfig}", *flags)
        try:
            await _remove_while_growing(cluster, process)
            await _fall_back(cluster)
            await _replace_reclaimed(cluster)
            row("Connections cut for being idle", proxy.idle_cuts)
            row("Times that the view was lost", process.output.count("event=ViewLost"))
            row("Exit status of verify and replay", *await _audit(capstan))
        finally:
            process.kill()


def _only(pool):
    return {"labels": {"pool": pool}}


async def _seconds_until(condition, began):
    while not await condition():
        assert time.monotonic() - began < PATIENCE_SECONDS, f"Never {condition.__name__}."
        await asyncio.sleep(0.1)
    return f"{time.monotonic() - began:.1f} s"


def _has_replicas(cluster, group):
    async def grown():
        return await cluster.replicas(group) > 0

    return grown


async def _remove_while_growing(cluster, process):
    async def deleting():
        return any(map(is_deleting, await cluster.machines("idle")))

    async def gone():
        return not await cluster.machines("idle") and not await cluster.nodes("idle")

    await process.until(lambda: "RemovalDecided" in process.output, seconds=PATIENCE_SECONDS)
    began = time.monotonic()
    await _seconds_until(deleting, began)
    created = time.monotonic()
    await cluster.add_pod("unrelated", node_selector={"pool": "other"})
    grown = await _seconds_until(_has_replicas(cluster, "other"), created)
    row(
        f"{EMPTY_NODES} empty nodes, decision to last Machine gone",
        await _seconds_until(gone, began),
    )
    row("Meanwhile, a pod created to replicas written", grown)


async def _fall_back(cluster):
    created = time.monotonic()
    await cluster.add_workload("web", cpu="3", node_selector={"pool": "a"})
    row(
        "Pod created to the out-of-stock group grown",
        await _seconds_until(_has_replicas(cluster, "spot"), created),
    )
    row(
        "The same, to the next group grown",
        await _seconds_until(_has_replicas(cluster, "on-demand"), created),
    )
    await cluster.until_running("web", 1)
    await cluster.until(lambda: _has_ready_machine(cluster, "on-demand"))


async def _has_ready_machine(cluster, group):
    return (await cluster.group(group))["status"].get("readyReplicas")


async def _replace_reclaimed(cluster):
    (lost,) = await cluster.node_names("on-demand")

    async def replaced():
        nodes = [pod["spec"]["nodeName"] for pod in await cluster.running_pods("web")]
        return nodes not in ([], [lost]) and await cluster.machine_names("on-demand") == nodes

    began = time.monotonic()
    await cluster.reclaim(lost)
    row(
        "Node reclaimed to its pod running, and its Machine gone",
        await _seconds_until(replaced, began),
    )


async def _audit(capstan):
    return [(await capstan.command(name))[0] for name in ("verify", "replay")]
