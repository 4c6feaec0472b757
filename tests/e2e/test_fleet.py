"""Two replicas of `capstan run --fleet`, with the chart's roles, on real servers."""

import asyncio
import json
import re
import time
from contextlib import AsyncExitStack
from random import Random

import pytest

from controller.kube.resources import LEASES, NODES
from controller.model.events.lifecycle import ControllerStarted
from controller.model.events.removal import MachineRemoved, RemovalDecided
from controller.model.events.scale_up import ScaleUpDecided
from controller.runtime.records import to_entry
from controller.runtime.system_clock import SystemClock
from controller.simulation import kinds, names
from controller.simulation.documents import is_deleting, name_of
from controller.simulation.reconciling import running
from store.locations import logs_at
from tests.acting.removal.rig import traces
from tests.simulator.cluster_api.core import FullClusterApi
from tests.simulator.kubelet import KubeletsWithDrivers
from tests.simulator.provider import DialectProvider
from tests.simulator.scenario import Scenario
from tests.testbed.cluster import BOOT_SECONDS
from tests.testbed.control_plane import ControlPlane, items
from tests.testbed.helm import Helm
from tests.testbed.real_cluster_api import publish_kubeconfig

NAMES = ("east", "west")
HASTE = (
    "--scan-interval=1s",
    "--scale-down-unneeded-time=1s",
    "--scale-down-delay-after-add=0",
    "--node-delete-delay-after-taint=200ms",
    "--unremovable-node-recheck-timeout=1s",
)
KEEP = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


class Workload(Scenario):
    """A Cluster with a control plane of its own, whose Cluster API can be halted."""

    def __init__(self, name, plane, management, workload):
        super().__init__(
            management, workload, SystemClock(), cluster=name, boot_seconds=BOOT_SECONDS
        )
        self.plane = plane
        self.key, self.workers = f"default/{name}", f"{name}-workers"
        self.cluster_api = AsyncExitStack()
        self._own = f"{names.CLUSTER_NAME}={name}"

    async def set_up(self, stack):
        kubelets = KubeletsWithDrivers(self.management, self.workload, self.clock, self._own)
        await stack.enter_async_context(running(kubelets))
        stack.push_async_callback(self.cluster_api.aclose)
        await self.start_cluster_api()
        await self.add_cluster()
        await publish_kubeconfig(
            self.management, self.plane, namespace="default", cluster=self.cluster
        )
        self.busy, self.idle = await self.add_group(self.workers, replicas=2, minimum=0)
        await self.add_workload("busy", on=[self.busy], cpu="3")
        await self.annotate(NODES, self.idle, KEEP, "true")

    async def start_cluster_api(self):
        model = FullClusterApi(self.management, self.workload, self.clock, Random(0), self._own)
        await self.cluster_api.enter_async_context(running(model))


@pytest.fixture
async def workloads(control_plane, real_api, real_cluster_api, tmp_path):
    if real_cluster_api:
        pytest.skip("The test halts Cluster API for one Cluster, which only our model allows.")
    async with AsyncExitStack() as stack:
        planes = [ControlPlane(tmp_path / name) for name in NAMES]
        for plane in planes:
            stack.callback(plane.stop)
        await asyncio.gather(*(plane.start() for plane in planes))
        await stack.enter_async_context(running(DialectProvider(real_api, SystemClock())))
        made = [
            Workload(name, plane, real_api, await stack.enter_async_context(plane.connect()))
            for name, plane in zip(NAMES, planes, strict=True)
        ]
        await asyncio.gather(*(each.set_up(stack) for each in made))
        yield made


@pytest.fixture
async def environment(control_plane, postgres, tmp_path):
    """That of the chart's pod."""
    objects = await Helm(tmp_path / "helm").objects({"fleet": {"enabled": True}}, "--no-hooks")
    access = [each for each in objects if each["kind"] not in ("StatefulSet", "Service")]
    await control_plane.apply(access)
    token = await control_plane.service_account_token("kube-system", "capstan")
    return control_plane.pod_environment(tmp_path / "pod", token) | {"CAPSTAN_STORE": postgres.url}


def logged(postgres, cluster, kind):
    with logs_at(postgres.url) as logs, logs.reader(cluster.key) as log:
        return [entry for entry in map(to_entry, log.read()) if isinstance(entry.event, kind)]


def serves(process, cluster):
    """Whether it has seen the whole Cluster, and not given it up since."""
    pattern = rf"cluster={cluster.key} .*event=(ViewSynced|ControllerStopped)"
    return re.findall(pattern, process.output)[-1:] == ["ViewSynced"]


async def test_a_replica_killed_in_mid_removal_hands_its_cluster_over_within_20_seconds(
    workloads, environment, capstan, postgres, real_api, record_property
):
    east, west = workloads
    replicas = [capstan.run("--fleet", *HASTE, env=environment) for _ in range(2)]

    def owners():
        found = [[p for p in replicas if serves(p, cluster)] for cluster in workloads]
        return all(found) and found[0] != found[1] and [each[0] for each in found]

    victim, heir = await replicas[0].until(owners)

    # Without Cluster API's acknowledgement, the removal waits between the delete and the decrement.
    await east.cluster_api.aclose()
    await east.annotate(NODES, east.idle, KEEP, None)

    async def machine_is_held():
        return is_deleting(await east.get(kinds.MACHINES, east.idle))

    await victim.until(machine_is_held)
    victim.kill()
    killed_at = time.monotonic()
    assert "hook" in str(await traces(east))
    assert await east.replicas(east.workers) == 2

    await east.start_cluster_api()
    await west.add_workload("web", replicas=2, cpu="3")
    await heir.until(lambda: serves(heir, east), "the heir to see the Cluster")
    record_property("handover_seconds", seconds := round(time.monotonic() - killed_at, 1))
    print(f"The handover took {seconds} s")
    assert seconds <= 20

    async def both_have_settled():
        machines = await east.machine_names(east.workers)
        return machines == [east.busy] and len(await west.running_pods("web")) == 2

    await heir.until(both_have_settled)
    await heir.until(lambda: logged(postgres, east, MachineRemoved))
    assert await heir.terminate() == 0

    [decided] = logged(postgres, east, RemovalDecided)
    [removed] = logged(postgres, east, MachineRemoved)
    assert decided.seq < logged(postgres, east, ControllerStarted)[-1].seq < removed.seq
    assert removed.event.node == east.idle
    assert (await east.replicas(east.workers), await west.replicas(west.workers)) == (1, 3)
    # It has been written once since it was made.
    assert (await east.group(east.workers))["metadata"]["generation"] == 2
    assert logged(postgres, east, ScaleUpDecided) == logged(postgres, west, RemovalDecided) == []
    assert "west" not in repr(logged(postgres, east, object))
    await assert_commands_work(capstan, environment, workloads)
    leases = await items(real_api, LEASES, "kube-system")
    assert [name for name in map(name_of, leases) if name.startswith("capstan")] == []
    everything = [process.output for process in capstan.processes]
    everything += [repr(logged(postgres, cluster, object)) for cluster in workloads]
    for secret in (postgres.password, east.plane.token, west.plane.token):
        assert not any(secret in text for text in everything)


async def assert_commands_work(capstan, environment, workloads):
    (checked, report), (released, output) = await asyncio.gather(
        capstan.command("check", "--fleet", "-o", "json", env=environment),
        capstan.command("release", "--fleet", env=environment),
    )
    assert (checked, released) == (0, 0), report + output
    assert [each["cluster"] for each in json.loads(report)["clusters"]] == [
        cluster.key for cluster in workloads
    ]
    assert [await traces(cluster) for cluster in workloads] == [[], []]
