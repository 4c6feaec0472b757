"""What only real programs can confirm: what Cluster API copies, and how DRA devices are counted."""

import msgspec
import pytest

from controller.observing.annotations.parsing import AnnotationKeys
from controller.observing.management.machines import decode_machine
from controller.simulation.provider import BootFault
from tests.e2e.test_scale_up import until_running
from tests.simulator.dialects import DIALECTS
from tests.testbed.capstan import Capstan
from tests.testbed.cluster import running_cluster
from tests.testbed.control_plane import ControlPlane
from tests.testbed.definitions import definitions
from tests.testbed.waiting import eventually


async def until_machine(cluster, group, holds):
    async def machine_shows_it():
        names = AnnotationKeys("cluster.x-k8s.io")
        documents = map(msgspec.json.encode, await cluster.machines(group))
        return any(holds(decode_machine(each, names)) for each in documents)

    await eventually(machine_shows_it, f"the Machine of {group}")


async def test_refusals_and_lost_nodes_show_on_the_machine(real_cluster):
    outspoken = {name: dialect for name, dialect in DIALECTS.items() if dialect.no_stock}
    for name in outspoken:
        await real_cluster.add_group(name, replicas=1, provider=name, fault=BootFault.OUT_OF_STOCK)
    [node] = await real_cluster.add_group("spot", replicas=1, provider="aws")
    await real_cluster.reclaim(node)

    for name, dialect in outspoken.items():
        is_final = dialect.retry_seconds is None
        await until_machine(
            real_cluster,
            name,
            lambda m, final=is_final: m.failure if final else m.refusal and not m.failure,
        )
    await until_machine(real_cluster, "spot", lambda machine: machine.node_deleted)


class PlaneWithDra(ControlPlane):
    """The gate is on by default from Kubernetes 1.36."""

    def _run(self, name, port, **settings):
        super()._run(name, port, feature_gates="DRAExtendedResource=true", **settings)


@pytest.mark.testbed
async def test_the_scheduler_counts_dra_devices_as_we_do(tmp_path):
    async with (
        PlaneWithDra(tmp_path / "plane", definitions=definitions()) as plane,
        running_cluster(plane, plane) as cluster,
    ):
        await cluster.add_device_class("gpu.nvidia.com")
        await cluster.add_group("g", gpus=2, gpu_driver="gpu.nvidia.com")
        capstan = Capstan(tmp_path)
        try:
            process = capstan.run(f"--kubeconfig={plane.kubeconfig}", "-v=1")
            await cluster.add_workload("train", resources={"nvidia.com/gpu": "1"})
            for pods, nodes in ((1, 1), (2, 1), (3, 2)):
                await cluster.scale_workload("train", pods)
                await until_running(process, cluster, "train", pods)
                assert await cluster.replicas("g") == nodes
            await process.until_output("is usable")
        finally:
            capstan.stop()
        assert not any(
            "nvidia.com/gpu" in n["status"]["allocatable"] for n in await cluster.nodes()
        )
