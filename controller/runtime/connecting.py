"""The connections that the flags describe."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

from controller.kube.connections import Connections, connect
from controller.model.settings import Settings


def connect_to(
    settings: Settings, environ: Mapping[str, str]
) -> AbstractAsyncContextManager[Connections]:
    return connect(
        environ=environ,
        kubeconfig=settings.kubeconfig,
        cloud_config=settings.cloud_config,
        cloud_config_authoritative=settings.clusterapi_cloud_config_authoritative,
        kubernetes_url=settings.kubernetes,
        qps=settings.kube_client_qps,
        burst=settings.kube_client_burst,
    )
