"""Secrets are planted wherever a cluster keeps them, and looked for in all that Capstan writes."""

import base64
import json

import pytest

from controller.kube.access import ConnectionConfigError
from controller.kube.resources import NODES
from controller.simulation import kinds
from store.reader import LogReader
from tests.bad_input.capped import capped
from tests.bad_input.mutation import at, edited, encoded, paths
from tests.bad_input.pipeline import DECODERS
from tests.e2e.test_scale_down import GONE, HASTE
from tests.kube.connecting import connect
from tests.testbed.collector import Collector
from tests.testbed.credentials import Certificates

SECRET = "hunter2hunter2"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
ANNOTATIONS = {"example.com/password": SECRET, LAST_APPLIED: json.dumps({"token": SECRET})}
CONTAINER = {
    "name": "main",
    "image": "pause",
    "command": ["login", SECRET],
    "args": [f"--password={SECRET}"],
    "env": [{"name": "PASSWORD", "value": SECRET}],
    "livenessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "Key", "value": SECRET}]}},
    "resources": {"requests": {"cpu": "3"}},
}


def everything_in(path) -> bytes:
    """Checkpoints are compressed, so the bytes of the file alone could hide something."""
    with LogReader(path) as log:
        states = [log.latest_checkpoint(position.seq).body for position in log.checkpoints()]
        events = [record.body for record in log.read()]
    return b"".join([path.read_bytes(), *states, *events])


async def test_no_secret_is_in_the_log_the_export_the_report_or_the_output(
    real_cluster, control_plane, capstan, tmp_path
):
    [idle] = await real_cluster.add_group("idle", replicas=1, node_cpu="2", annotations=ANNOTATIONS)
    await real_cluster.add_group("workers", annotations=ANNOTATIONS)
    for resource, name in ((NODES, idle), (kinds.MACHINES, idle), (kinds.CLUSTERS, "demo")):
        await real_cluster.patch(resource, name, metadata={"annotations": ANNOTATIONS})
    sidecar = CONTAINER | {"name": "sidecar", "restartPolicy": "Always", "resources": {}}
    spec = {"containers": [CONTAINER], "initContainers": [sidecar]}
    await real_cluster.add_workload("web", annotations=ANNOTATIONS, spec=spec)
    agent = {"containers": [CONTAINER | {"resources": {}}]}
    await real_cluster.add_daemon_set("agent", annotations=ANNOTATIONS, spec=agent)
    assert SECRET in json.dumps(await real_cluster.until(lambda: real_cluster.pods("web")))

    with Collector() as collector:
        flags = (f"--kubeconfig={control_plane.kubeconfig}", "--scale-down-delay-after-add=0s")
        process = capstan.run(*flags, *HASTE, "-v=100", env=collector.environment)
        await process.until_output("is usable")
        await process.until_output(GONE)
        assert await process.terminate() == 0
    written = {"output": process.output, "traces": repr(collector.spans)}
    for command in ("history -o json", "why deploy/web", "report", "export -o export.db"):
        result = capped(tmp_path, *command.split(), f"--store={capstan.store}")
        assert result.code == 0, result.err
        written[command] = result.out + result.err
    written["export -o export.db"] += repr(everything_in(tmp_path / "export.db"))
    written["log"] = repr(everything_in(capstan.store))
    written["events"] = json.dumps(await control_plane.request("GET", "/api/v1/events"))

    for name, text in written.items():
        assert "workers" in text, f"{name} is empty, so it proves nothing"
        assert SECRET not in text, name
        assert control_plane.token not in text, name


@pytest.mark.parametrize("path", [("spec",), ("spec", "containers"), ("metadata", "annotations")])
def test_the_complaint_about_a_malformed_pod_quotes_no_secret(path):
    metadata = {"name": "web", "annotations": ANNOTATIONS}
    pod = {"metadata": metadata, "spec": {"containers": [CONTAINER]}}
    for spoilt in ([[at(pod, path)]], json.dumps([SECRET, at(pod, path)])):
        with pytest.raises(Exception, match=path[-1]) as refusal:
            DECODERS["Pod"](encoded(edited(pod, path, spoilt)))
        assert SECRET not in str(refusal.value)


def spoilt_kubeconfigs(certificates):
    user = {
        "token": SECRET,
        "password": SECRET,
        "client-key-data": base64.b64encode(SECRET.encode()).decode(),
        "client-certificate-data": SECRET,
    }
    plugin = {
        "apiVersion": "v1",
        "command": "false",
        "args": [SECRET],
        "env": [CONTAINER["env"][0]],
    }
    for each in (user, {"exec": plugin}):
        path = certificates.authority.with_name("kubeconfig")
        certificates.write_kubeconfig(path, f"https://127.0.0.1:1?token={SECRET}", each)
        config = json.loads(text := path.read_text())
        for part in paths(config):
            for value in ([SECRET], {SECRET: SECRET}, {1: SECRET}):
                yield json.dumps(edited(config, part, value))
        yield text[: text.rindex(SECRET) + len(SECRET)]
        for yaml in (
            "*{}",
            "!{} x",
            "!!int {}",
            "!!timestamp {}",
            "!!bool {}",
            "!!binary {}",
            "@{}",
        ):
            yield text.replace(f'"{SECRET}"', yaml.format(SECRET))
        yield text.replace(SECRET, f"{SECRET}\\0")
        yield text.replace(SECRET, f"{SECRET}\\ud800")
    key = f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----"
    for misplaced in ({"client-key": key}, {"client-key": "LS0tLS1CRUdJTi" + SECRET * 99}):
        yield certificates.write_kubeconfig(path, "https://127.0.0.1:1", misplaced).read_text()
    yield certificates.write_kubeconfig(path, "127.0.0.1:1", {"tokenFile": SECRET}).read_text()
    yield SECRET


async def test_no_flaw_in_a_kubeconfig_makes_an_error_that_quotes_a_secret(tmp_path):
    refused = 0
    for text in spoilt_kubeconfigs(Certificates(tmp_path)):
        (path := tmp_path / "spoilt").write_text(text)
        try:
            # Connecting sends nothing yet.
            async with connect(kubeconfig=str(path), environ={}) as connections:
                told = connections.workload_description
        except ConnectionConfigError as error:
            told, refused = str(error), refused + 1
        assert SECRET not in told, text
    assert refused > 100
