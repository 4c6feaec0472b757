"""A Cluster on real control planes, with everything running that turns replicas into Nodes."""

from contextlib import AsyncExitStack, asynccontextmanager
from random import Random

from controller.runtime.system_clock import SystemClock
from controller.simulation.cluster_api.core import ClusterApiModel
from controller.simulation.embedded import running
from controller.simulation.kubelet import Kubelets
from controller.simulation.provider import Provider
from controller.simulation.scenario import Scenario
from tests.testbed.real_cluster_api import publish_kubeconfig

BOOT_SECONDS = 0.5


@asynccontextmanager
async def running_cluster(management, workload, real_cluster_api=None):
    """Yields a `Scenario`. The two control planes may be the same."""
    clock = SystemClock()
    async with AsyncExitStack() as stack:

        async def both(field_manager):
            planes = (management, workload)
            return [await stack.enter_async_context(each.connect(field_manager)) for each in planes]

        scenario = Scenario(*await both("kubectl"), clock, boot_seconds=BOOT_SECONDS)
        models = [
            Provider(await stack.enter_async_context(management.connect("provider")), clock),
            Kubelets(*await both("kubelet"), clock),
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
            models.append(ClusterApiModel(*await both("capi-controller-manager"), clock, Random(0)))
        await stack.enter_async_context(running(*models))
        await scenario.add_cluster()
        yield scenario
