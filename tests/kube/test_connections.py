import asyncio
import base64
import json
import os
import traceback
from pathlib import Path

import pytest
import yaml

from controller.kube import exec_plugin, transport
from controller.kube.access import ConnectionConfigError, proxy_for
from controller.kube.api import Ref, Refused, Unreachable
from controller.kube.resources import NODES
from tests.kube.connecting import connect
from tests.kube.loopback import TOKEN, LoopbackServer
from tests.testbed.waiting import eventually

NODE = Ref(NODES, None, "a")


async def user_of(api):
    return (await api.get(NODE))["user"]


async def refusal_of(**options) -> str:
    with pytest.raises(ConnectionConfigError) as raised:
        async with connect(**{"environ": {}, **options}):
            pass
    assert TOKEN not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


def certificate_user(server, name):
    issued = server.certificates.issuer.issue_cert("client.test", common_name=name)
    return {
        "client-certificate-data": base64.b64encode(issued.cert_chain_pems[0].bytes()).decode(),
        "client-key-data": base64.b64encode(issued.private_key_pem.bytes()).decode(),
    }


def plugin_user(script):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": "/bin/sh", "args": ["-c", script]}}


def issue(path, **status):
    path.write_text(json.dumps({"status": status}))
    return plugin_user(f"cat {path}")


@pytest.mark.parametrize(
    ("given", "authoritative", "workload", "management"),
    [
        ((), False, "pod", "pod"),
        (("kubeconfig",), False, "kubeconfig", "kubeconfig"),
        (("kubeconfig",), True, "kubeconfig", "pod"),
        (("cloud_config",), False, "pod", "cloud_config"),
        (("kubeconfig", "cloud_config"), False, "kubeconfig", "cloud_config"),
        (("kubeconfig", "cloud_config"), True, "kubeconfig", "cloud_config"),
    ],
)
async def test_each_layout_uses_the_right_credentials_on_each_side(
    server, tmp_path, given, authoritative, workload, management
):
    environ = server.certificates.write_pod_files(tmp_path / "pod", server.port, "pod\n")
    files = {name: server.write_kubeconfig({"token": name}, name) for name in given}
    async with connect(environ=environ, cloud_config_authoritative=authoritative, **files) as both:
        assert await user_of(both.workload) == workload
        assert await user_of(both.management) == management
    assert server.url in both.management_description
    assert files.get(workload, "service account") in both.workload_description


async def test_a_url_replaces_the_address_from_the_pod(server, tmp_path):
    environ = server.certificates.write_pod_files(tmp_path / "pod", server.port, "pod")
    del environ["KUBERNETES_SERVICE_HOST"]
    async with connect(environ=environ, kubernetes_url=server.url) as both:
        assert await user_of(both.management) == "pod"


async def test_a_server_with_another_authority_gets_no_request(server, tmp_path):
    async with LoopbackServer(tmp_path / "other") as other:
        path = server.certificates.write_kubeconfig(tmp_path / "k", other.url, {"token": TOKEN})
        async with connect(environ={}, kubeconfig=str(path)) as both:
            with pytest.raises(Unreachable, match="certificate verify failed"):
                await user_of(both.workload)
    assert not other.requests


async def test_what_is_missing_is_named_with_a_remedy(server, tmp_path):
    assert "pass --kubeconfig" in await refusal_of()
    good, absent = server.write_kubeconfig({}), str(tmp_path / "absent")
    message = await refusal_of(kubeconfig=good, cloud_config=absent)
    assert f"management cluster with kubeconfig {absent}" in message
    assert "No such file" in message
    environ = server.certificates.write_pod_files(tmp_path / "pod", server.port, "")
    assert "token is empty" in await refusal_of(environ=environ)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("[]", "the file is malformed"),
        (f"users:\n  token: {TOKEN}: x", "not valid YAML at line 2"),
        (f"users: {TOKEN}", "Expected `array | null`, got `str`"),
        ("users:\n\t- name: a", "at line 2. Indent with spaces"),
        ("a: b\nkind:\N{NO-BREAK SPACE}Config\nc: d", "no-break spaces"),
        ("```yaml\nkind: Config\n```", "Remove the ``` lines"),
        pytest.param("[" * 100_000, "not valid YAML", id="deep"),
        ("kind: Config", "current-context is not set"),
        ("current-context: a", "no context named 'a'"),
    ],
)
async def test_a_malformed_kubeconfig_is_explained_but_not_quoted(tmp_path, text, message):
    (tmp_path / "k").write_text(text)
    assert message in await refusal_of(kubeconfig=str(tmp_path / "k"))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"https://me:{TOKEN}@127.0.0.1", "holds a user name"),
        ("https://127.0.0.1:port", "is no URL"),
        ("ftp://127.0.0.1", "is no URL"),
    ],
)
async def test_a_malformed_server_is_explained(server, tmp_path, url, message):
    path = server.certificates.write_kubeconfig(tmp_path / "k", url, {})
    assert message in await refusal_of(kubeconfig=str(path))


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"token": f"{TOKEN}\nX: y"}, "line break"),
        ({"tokenFile": "absent"}, "cannot read its tokenFile"),
        ({"client-key-data": TOKEN}, "client-key-data is not base64"),
        ({"client-key-data": "eA=="}, "go together"),
        ({"client-key-data": "eA==", "client-certificate-data": "eA=="}, "must be PEM"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": TOKEN}}}, "not supported"),
        (plugin_user(f"echo {TOKEN} >&2; exit 3"), "exited with status 3"),
        (plugin_user(f"echo {TOKEN}"), "printed no ExecCredential"),
        ({"exec": {"apiVersion": "v1", "command": "./absent"}}, "cannot be started"),
    ],
)
async def test_unusable_credentials_are_explained_but_not_shown(server, user, message):
    assert message in await refusal_of(kubeconfig=server.write_kubeconfig(user))


async def test_a_plugin_that_hangs_is_ended_with_its_children(server, monkeypatch):
    monkeypatch.setattr(exec_plugin, "TIMEOUT_SECONDS", 0.2)
    path = server.write_kubeconfig(plugin_user("sleep 600 & wait"))
    async with asyncio.timeout(60):
        assert "gave no answer" in await refusal_of(kubeconfig=path)


@pytest.mark.parametrize("kind", ["token", "tokenFile", "plugin"])
async def test_a_refused_token_is_replaced_within_the_same_call(server, kind):
    def rotate(token):
        server.admit_only(token)
        (server.folder / "token").write_text(token)
        plugin = issue(server.folder / "credential", token=token)
        user = {"token": {"token": token}, "tokenFile": {"tokenFile": "token"}, "plugin": plugin}
        server.write_kubeconfig(user[kind])
        return user[kind]

    async with server.client(rotate("old")) as api:
        assert await user_of(api) == "old"
        rotate("new")
        assert await asyncio.gather(*(user_of(api) for _ in range(5))) == ["new"] * 5


async def test_a_pod_picks_up_its_rotated_token_before_the_old_one_fails(
    server, tmp_path, monkeypatch
):
    monkeypatch.setattr(transport, "RELOAD_SECONDS", 0)
    environ = server.certificates.write_pod_files(tmp_path / "pod", server.port, "old")
    async with connect(environ=environ, qps=0) as both:
        (tmp_path / "pod" / "token").write_text("new")
        await until_user(both.workload, "new")


async def until_user(api, name):
    async def user_changed():
        return await user_of(api) == name

    await eventually(user_changed)


@pytest.mark.parametrize(("expiry", "user"), [("2000", "new"), ("2999", "old")])
async def test_a_plugin_runs_again_only_when_its_answer_expires(server, monkeypatch, expiry, user):
    monkeypatch.setattr(transport, "RELOAD_SECONDS", 0)
    answer = server.folder / "credential"
    plugin = issue(answer, token="old", expirationTimestamp=f"{expiry}-01-01T00:00:00Z")
    async with server.client(plugin) as api:
        issue(answer, token="new")
        await until_user(api, user)
        assert {await user_of(api) for _ in range(20)} == {user}


async def test_certificates_are_loaded_by_a_python_without_files_in_memory(server, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    async with server.client(certificate_user(server, "first")) as api:
        assert await user_of(api) == "first"


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="counts descriptors in /proc")
async def test_rotated_certificates_are_used_and_leave_nothing_open(server, monkeypatch):
    monkeypatch.setattr(transport, "RELOAD_SECONDS", 0)
    async with server.client(certificate_user(server, "first")) as api:
        assert await user_of(api) == "first"
        before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
        for name in "abcdef":
            server.write_kubeconfig(certificate_user(server, name))
            await until_user(api, name)
        await eventually(lambda: len(os.listdir("/proc/self/fd")) <= before)  # noqa: PTH208


@pytest.mark.parametrize("reason", ["not valid YAML", "Restart to use it"])
async def test_a_broken_or_redirected_kubeconfig_does_not_replace_a_working_one(
    server, caplog, reason
):
    async with server.client() as api:
        path = server.folder / "kubeconfig"
        moved = path.read_text().replace("127.0.0.1", "localhost")
        path.write_text("{" if "YAML" in reason else moved)
        server.admit_only("another")
        with pytest.raises(Refused, match="401"):
            await user_of(api)
        server.admit_only(TOKEN)
        assert await user_of(api) == TOKEN
    assert reason in caplog.text
    assert [request.host for request in server.requests] == [f"127.0.0.1:{server.port}"] * 2


@pytest.mark.parametrize(
    ("server_url", "exemptions", "proxied"),
    [
        ("https://192.0.2.1", "", True),
        ("https://192.0.2.1", "example.test, 192.0.2.0/24", False),
        ("https://192.0.2.1", "198.51.100.0/24", True),
        ("https://192.0.2.1:6443", "192.0.2.1:6443", False),
        ("https://[2001:db8::1]", "2001:db8::/32", False),
        ("https://api.example.test", ".example.test", False),
        ("https://api.example.test", "ample.test", True),
        ("https://api.example.test", "*", False),
        ("https://127.0.0.1", "", False),
    ],
)
def test_no_proxy_takes_domains_and_networks(server_url, exemptions, proxied):
    environ = {"HTTPS_PROXY": "proxy.test:3128", "no_proxy": exemptions}
    assert proxy_for(server_url, environ) == ("http://proxy.test:3128" if proxied else "")


@pytest.mark.parametrize(
    "spell",
    [
        lambda config: yaml.dump(config) + "---\n",
        lambda config: f"---\n{yaml.dump(config)}---\ncurrent-context: other\n",
        lambda config: yaml.dump(config).replace("Config\n", "Config\t\n"),
        lambda config: yaml.dump(config).replace("token: ", "token:\t"),
        lambda config: json.dumps(config, indent="\t"),
    ],
    ids=["ends in dashes", "two documents", "trailing tab", "tab after key", "JSON with tabs"],
)
async def test_a_kubeconfig_that_kubectl_reads_is_read(server, spell):
    path = server.folder / server.write_kubeconfig({"token": TOKEN})
    path.write_text(spell(json.loads(path.read_text())))
    async with connect(kubeconfig=str(path), environ={}) as apis:
        assert await user_of(apis.workload) == TOKEN
