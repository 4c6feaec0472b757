"""Opens connections from the few settings that they depend on."""

from controller.kube.connections import connect_to
from controller.model.settings import Settings


def connect(
    *,
    environ,
    kubeconfig="",
    cloud_config="",
    cloud_config_authoritative=False,
    kubernetes_url="",
    qps=5,
    burst=10,
    field_manager="capstan",
):
    """The values are not validated as flags, so that the connection's own checks are tested."""
    flags = {
        "kubeconfig": kubeconfig,
        "cloud_config": cloud_config,
        "clusterapi_cloud_config_authoritative": cloud_config_authoritative,
        "kubernetes": kubernetes_url,
        "kube_client_qps": qps,
        "kube_client_burst": burst,
    }
    return connect_to(Settings().model_copy(update=flags), environ, field_manager)
