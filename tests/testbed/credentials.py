"""Certificates and kubeconfig files for servers on loopback."""

import base64
import json
import ssl
from pathlib import Path

import trustme


class Certificates:
    """An authority, and one certificate that serves for every program."""

    def __init__(self, folder: Path, issuer: trustme.CA | None = None):
        self.issuer = issuer or trustme.CA()
        leaf = self.issuer.issue_cert("127.0.0.1", "localhost")
        self.authority = folder / "ca.crt"
        self.certificate = folder / "tls.crt"
        self.key = folder / "tls.key"
        self.issuer.cert_pem.write_to_path(self.authority)
        leaf.cert_chain_pems[0].write_to_path(self.certificate)
        leaf.private_key_pem.write_to_path(self.key)

    @property
    def authority_data(self) -> str:
        return base64.b64encode(self.authority.read_bytes()).decode()

    def client_context(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.authority)

    def server_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.certificate, self.key)
        return context

    def write_kubeconfig(self, path: Path, server: str, user: dict) -> Path:
        cluster = {"server": server, "certificate-authority-data": self.authority_data}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
        }
        path.write_text(json.dumps(config))
        return path

    def write_pod_files(self, folder: Path, port: int, token: str) -> dict[str, str]:
        """Writes what the kubelet would mount, and returns the variables that a pod would have."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "token").write_text(token)
        (folder / "ca.crt").write_bytes(self.authority.read_bytes())
        return {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(port),
            "CAPSTAN_SERVICE_ACCOUNT_DIR": str(folder),
        }
