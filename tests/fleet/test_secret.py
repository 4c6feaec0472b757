"""A Cluster's owner writes its Secret, so that may give us credentials and nothing else."""

import base64
import sys

import pytest
from aiohttp import web

from controller.fleet.clusters import FleetCluster
from controller.fleet.secret import KubeconfigSecret
from controller.kube.access import ConnectionConfigError
from controller.kube.api import Query, Refused
from controller.kube.client import Client
from controller.kube.resources import NODES
from controller.kube.transport import Transport
from controller.simulation import names
from tests.fleet.rig import kubeconfig, secret_fields
from tests.testbed.credentials import Certificates
from tests.testbed.process import free_port

SERVER, TOKEN = "https://shop.test", "hunter2"


class OneSecret:
    def __init__(self, document):
        self._document = document

    async def get(self, ref):
        assert str(ref) == "Secret/team/shop-kubeconfig"
        return self._document


def source(text, **fields):
    document = secret_fields("shop", text) | fields
    return KubeconfigSecret(
        OneSecret(document), FleetCluster("team", "shop", ""), "cluster.x-k8s.io", {}
    )


async def error_of(text, **fields):
    with pytest.raises(ConnectionConfigError) as refused:
        await source(text, **fields).read()
    message = str(refused.value)
    assert message.startswith("Secret team/shop-kubeconfig cannot be used: ")
    assert TOKEN not in message
    return message


async def test_inline_credentials_are_taken():
    pem = {name: base64.b64encode(name.encode()).decode() for name in ("ca", "cert", "key")}
    user = {"client-certificate-data": pem["cert"], "client-key-data": pem["key"]}

    access = await source(
        kubeconfig(SERVER, user, **{"certificate-authority-data": pem["ca"]})
    ).read()

    assert access.server == SERVER
    assert (access.tls.authority, access.tls.certificate, access.tls.key) == (
        b"ca",
        b"cert",
        b"key",
    )


async def test_an_exec_plugin_is_refused_and_not_run(tmp_path):
    witness = tmp_path / "ran"
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", f"open({str(witness)!r}, 'w')"],
    }

    message = await error_of(kubeconfig(SERVER, {"token": TOKEN, "exec": plugin}))

    assert "exec is refused, because it would run a program" in message
    assert not witness.exists()


@pytest.mark.parametrize(
    "field", ["tokenFile", "client-certificate", "client-key", "certificate-authority"]
)
async def test_a_path_is_refused_though_the_file_could_be_read(tmp_path, field):
    (tmp_path / "ours").write_text(TOKEN)
    given = {field: str(tmp_path / "ours")}
    is_clusters = field == "certificate-authority"

    text = kubeconfig(SERVER, **given) if is_clusters else kubeconfig(SERVER, given)

    assert f"{field} is refused, because it would read a file" in await error_of(text)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (kubeconfig(SERVER, {"auth-provider": {"name": "gcp"}}), "auth-provider is refused"),
        (kubeconfig(SERVER, **{"proxy-url": f"http://u:{TOKEN}@p.test"}), "proxy-url is refused"),
        (kubeconfig(SERVER, **{"insecure-skip-tls-verify": True}), "tls-verify is refused"),
        (kubeconfig("http://shop.test"), "an http:// server is refused"),
        (kubeconfig(f"https://u:{TOKEN}@shop.test"), "holds a user name"),
        (f"users: [{{token: {TOKEN}".encode(), "not valid YAML"),
        (b"\xff\xfe\x00", "not valid YAML"),
        (b"a: &a {x: 1}\nb: {<<: [*a, *a]}", "YAML aliases"),
        (b"#" * 40_000, "it has 40000 bytes"),
        (b"[" * 32_000, "32000 opening brackets"),
        (b"{a: " * 101, "101 opening brackets"),
        (b"[" * 99 + b"a," * 15_000, "15099 punctuation marks"),
        (b"- a\n" * 8000, "16000 punctuation marks"),
        (b"", "no key 'value'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_anything_else_that_is_unsafe_or_broken_is_refused_with_a_reason(text, reason):
    assert reason in await error_of(text)


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        ({}, "lacks the label cluster.x-k8s.io/cluster-name=shop"),
        ({"labels": {names.CLUSTER_NAME: "other"}}, "lacks the label"),
        (
            {
                "labels": {names.CLUSTER_NAME: "shop"},
                "ownerReferences": [{"kind": "Cluster", "name": "other"}],
            },
            "Cluster other owns it",
        ),
    ],
)
async def test_a_secret_of_the_right_name_must_also_be_the_clusters(metadata, reason):
    assert reason in await error_of(kubeconfig(SERVER, {"token": TOKEN}), metadata=metadata)


async def test_a_workload_server_cannot_redirect_our_requests(tmp_path):
    asked, certificates, port = [], Certificates(tmp_path), free_port()

    async def redirect(request):
        asked.append(request.path)
        raise web.HTTPTemporaryRedirect("/elsewhere")

    runner = web.ServerRunner(web.Server(redirect))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=certificates.server_context()).start()
    authority = {"certificate-authority-data": certificates.authority_data}
    secret = source(kubeconfig(f"https://127.0.0.1:{port}", **authority))
    transport = Transport(secret, await secret.read())
    try:
        with pytest.raises(Refused, match="307"):
            await Client(transport, "").list(Query(NODES))
    finally:
        await transport.close()
        await runner.cleanup()

    assert asked == ["/api/v1/nodes"]
