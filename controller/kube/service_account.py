"""Access from inside a pod, through the files that the kubelet mounts and rotates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl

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

    def access_to(self, server: str, *, insecure: bool = False) -> Access:
        folder = Path(self.environ.get(FOLDER_VARIABLE) or _DEFAULT_FOLDER)
        token = read_file(folder / "token", "the token").decode(errors="replace")
        if not token.strip():
            raise ConnectionConfigError(f"{folder / 'token'} is empty. Mount the pod's token.")
        tls = Tls(read_file(folder / "ca.crt", "the certificate authority"), insecure=insecure)
        return Access(server, tls, (bearer(token),), proxy_for(server, self.environ))


@dataclass(frozen=True, slots=True)
class ServerUrl:
    """`--kubernetes`: the pod's service account at another address, unless options say not."""

    url: str = field(repr=False)
    environ: Mapping[str, str] = field(repr=False)

    def __str__(self) -> str:
        return "--kubernetes"

    async def load(self, *, rejected: bool) -> Access:
        server = server_url(self.url)
        options = {"inClusterConfig": True, "insecure": False}
        for name, value in parse_qsl(self.url.partition("?")[2], keep_blank_values=True):
            if name not in options or value.lower() not in ("true", "false"):
                raise ConnectionConfigError(
                    f"cannot use the option {name!r}. The URL takes inClusterConfig and insecure, "
                    "each true or false; for anything else pass --kubeconfig."
                )
            options[name] = value.lower() == "true"
        insecure = options["insecure"]
        if options["inClusterConfig"] and server.startswith("https:"):
            return ServiceAccount(self.environ).access_to(server, insecure=insecure)
        return Access(server, Tls(insecure=insecure), proxy=proxy_for(server, self.environ))
