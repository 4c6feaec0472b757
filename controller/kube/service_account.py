"""Access from inside a pod, through the files that the kubelet mounts and rotates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from controller.kube.access import (
    Access,
    ConnectionConfigError,
    Tls,
    bearer,
    proxy_for,
    read_file,
    server_url,
)

FOLDER_VARIABLE = "CAPSTAN_SERVICE_ACCOUNT_DIR"
_DEFAULT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"


@dataclass(frozen=True, slots=True)
class ServiceAccount:
    environ: Mapping[str, str] = field(repr=False)

    def __str__(self) -> str:
        return "the pod's service account"

    async def load(self, *, rejected: bool) -> Access:
        host = self.environ.get("KUBERNETES_SERVICE_HOST")
        port = self.environ.get("KUBERNETES_SERVICE_PORT")
        if not host or not port:
            raise ConnectionConfigError(
                "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not both set, so this is "
                "not a pod. Outside a cluster, pass --kubeconfig for the workload cluster and, if "
                "it differs, --cloud-config for the management cluster."
            )
        return self.access_to(server_url(f"[{host}]:{port}" if ":" in host else f"{host}:{port}"))

    def access_to(self, server: str) -> Access:
        folder = Path(self.environ.get(FOLDER_VARIABLE) or _DEFAULT_FOLDER)
        token = read_file(folder / "token", "the token").decode(errors="replace")
        if not token.strip():
            raise ConnectionConfigError(f"{folder / 'token'} is empty. Mount the pod's token.")
        tls = Tls(read_file(folder / "ca.crt", "the certificate authority"))
        return Access(server, tls, (bearer(token),), proxy_for(server, self.environ))


@dataclass(frozen=True, slots=True)
class ServerUrl:
    """`--kubernetes`: the pod's service account at another address."""

    url: str = field(repr=False)
    environ: Mapping[str, str] = field(repr=False)

    def __str__(self) -> str:
        return "--kubernetes"

    async def load(self, *, rejected: bool) -> Access:
        server = server_url(self.url)
        if server.startswith("https:"):
            return ServiceAccount(self.environ).access_to(server)
        return Access(server, Tls(), proxy=proxy_for(server, self.environ))
