"""Which credentials reach the workload cluster, and which the management cluster.

| kubeconfig | cloud_config | authoritative | Workload   | Management   |
|------------|--------------|---------------|------------|--------------|
|            |              |               | in-cluster | in-cluster   |
| given      |              |               | kubeconfig | kubeconfig   |
| given      |              | true          | kubeconfig | in-cluster   |
|            | given        |               | in-cluster | cloud_config |
| given      | given        |               | kubeconfig | cloud_config |
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from controller.kube.access import AccessSource, ConnectionConfigError
from controller.kube.api import Api
from controller.kube.client import Client
from controller.kube.kubeconfig import Kubeconfig
from controller.kube.rate_limit import limited
from controller.kube.service_account import ServerUrl, ServiceAccount
from controller.kube.transport import Transport


@dataclass(frozen=True, slots=True)
class Connections:
    """Each side has a rate limit of its own. A spare one gets what the other leaves of that."""

    workload: Api
    management: Api
    workload_description: str
    management_description: str
    workload_spare: Api
    management_spare: Api


@asynccontextmanager
async def connect(
    *,
    environ: Mapping[str, str],
    kubeconfig: str = "",
    cloud_config: str = "",
    cloud_config_authoritative: bool = False,
    kubernetes_url: str = "",
    qps: float = 5,
    burst: int = 10,
    field_manager: str = "capstan",
) -> AsyncIterator[Connections]:
    """Raises `ConnectionConfigError` for unusable files. No server is contacted yet."""
    source: AccessSource = ServiceAccount(environ)
    if kubeconfig:
        source = Kubeconfig(Path(kubeconfig), environ)
    elif kubernetes_url:
        source = ServerUrl(kubernetes_url, environ)
    async with AsyncExitStack() as stack:
        workload = management = await _open(stack, "workload", source)
        if cloud_config:
            management = await _open(stack, "management", Kubeconfig(Path(cloud_config), environ))
        elif cloud_config_authoritative:
            management = await _open(stack, "management", ServiceAccount(environ))
        workload_api, workload_spare = limited(Client(workload, field_manager), qps, burst)
        management_api, management_spare = limited(Client(management, field_manager), qps, burst)
        yield Connections(
            workload_api,
            management_api,
            str(workload),
            str(management),
            workload_spare,
            management_spare,
        )


async def _open(stack: AsyncExitStack, role: str, source: AccessSource) -> Transport:
    try:
        transport = Transport(source, await source.load(rejected=False))
    except ConnectionConfigError as error:
        raise ConnectionConfigError(
            f"Cannot connect to the {role} cluster with {source}: {error}"
        ) from None
    stack.push_async_callback(transport.close)
    return transport
