"""A Cluster on real control planes, with everything running that turns replicas into Nodes."""

from contextlib import AsyncExitStack, asynccontextmanager
from random import Random

from controller.runtime.system_clock import SystemClock
from controller.simulation.reconciling import running
from tests.simulator.cluster_api.core import FullClusterApi
from tests.simulator.kubelet import KubeletsWithDrivers
from tests.simulator.provider import DialectProvider
from tests.simulator.scenario import Scenario
from tests.testbed.real_cluster_api import publish_kubeconfig
from tests.testbed.v1beta1 import OverV1beta1

BOOT_SECONDS = 0.5


@asynccontextmanager
async def running_cluster(management, workload, real_cluster_api=None, scenario_type=Scenario):
    """Yields a `Scenario`. The two control planes may be the same."""
    clock = SystemClock()
    async with AsyncExitStack() as stack:

        async def managing(field_manager):
            api = await stack.enter_async_context(management.connect(field_manager))
            is_older = real_cluster_api and real_cluster_api.version == "v1beta1"
            return OverV1beta1(api) if is_older else api

        async def both(field_manager):
            api = await stack.enter_async_context(workload.connect(field_manager))
            return await managing(field_manager), api

        scenario = scenario_type(*await both("kubectl"), clock, boot_seconds=BOOT_SECONDS)
        models = [
            DialectProvider(await managing("provider"), clock),
            KubeletsWithDrivers(*await both("kubelet"), clock),
        ]
        if real_cluster_api:
            await stack.enter_async_context(real_cluster_api.running(management))
            await publish_kubeconfig(
                scenario.management,
                workload,
                namespace=scenario.namespace,
                cluster=scenario.cluster,
            )
        else:
            models.append(FullClusterApi(*await both("capi-controller-manager"), clock, Random(0)))
        await stack.enter_async_context(running(*models))
        await scenario.add_cluster()
        yield scenario
