"""Cluster API's own manager, with its webhooks, in place of our model of it."""

import base64
import os
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest

from controller.kube.api import Refused
from controller.kube.resources import SECRETS
from controller.simulation.kinds import CLUSTER_API, CLUSTERS
from tests.testbed.cluster_class import CLASS_KINDS
from tests.testbed.credentials import Certificates
from tests.testbed.definitions import provider_definitions, read_manifests
from tests.testbed.process import Process, flags, free_port

PROGRAM_VARIABLE = "CAPSTAN_TEST_CLUSTER_API_MANAGER"
MANIFESTS_VARIABLE = "CAPSTAN_TEST_CLUSTER_API_MANIFESTS"


def real_cluster_api_from_environment(folder: Path):
    program, manifests = os.environ.get(PROGRAM_VARIABLE), os.environ.get(MANIFESTS_VARIABLE)
    if not program and not manifests:
        return None
    if not (program and manifests and (Path(manifests) / "crd" / "bases").is_dir()):
        pytest.fail(
            f"Set {PROGRAM_VARIABLE} to Cluster API's manager program, and {MANIFESTS_VARIABLE} "
            "to the config folder of its source.",
            pytrace=False,
        )
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        pytest.fail(
            f"Cluster API's webhook listens on every interface, and there is {others[0]}. Run the "
            "tests in a network namespace: unshare -n sh -c 'ip link set lo up && pytest ...'",
            pytrace=False,
        )
    return RealClusterApi(Path(program), Path(manifests), folder)


class RealClusterApi:
    def __init__(self, program: Path, manifests: Path, folder: Path):
        self._program = program
        self._manifests = manifests
        self._folder = folder
        self._certificates = Certificates(folder)
        self._port = free_port()
        files = sorted((manifests / "crd" / "bases").glob("*.yaml"))
        self._core = [definition for path in files for definition in read_manifests(path)]
        (clusters,) = (d for d in self._core if d["spec"]["names"]["kind"] == CLUSTERS.kind)
        (self.version,) = (v["name"] for v in clusters["spec"]["versions"] if v["storage"])

    def definitions(self) -> list[dict]:
        """Every version is served, since the manager converts between them."""
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": self._endpoint("/convert")}
        for definition in self._core:
            definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        return self._core + provider_definitions(self.version, CLASS_KINDS)

    @asynccontextmanager
    async def running(self, management):
        """`management` must have been started with `definitions()`."""
        health_port = free_port()
        settings = flags(
            kubeconfig=management.kubeconfig,
            webhook_port=self._port,
            webhook_cert_dir=self._folder,
            health_addr=f"127.0.0.1:{health_port}",
            diagnostics_address=0,
            feature_gates="ClusterTopology=true",
        )
        if self.version == "v1beta2":
            settings.append(
                "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields"
            )
        process = Process([self._program, *settings], self._folder / "cluster-api.log")
        try:
            await process.until(lambda: _answers(f"http://127.0.0.1:{health_port}/readyz"), "ready")
            await management.apply(self._webhook_configurations())
            await process.until(
                lambda: _webhooks_apply(management, self.version), "the webhooks to apply"
            )
            yield process
        finally:
            process.kill()

    def _webhook_configurations(self):
        configurations = read_manifests(self._manifests / "webhook" / "manifests.yaml")
        for configuration in configurations:
            for webhook in configuration["webhooks"]:
                webhook["clientConfig"] = self._endpoint(webhook["clientConfig"]["service"]["path"])
                webhook["timeoutSeconds"] = 30
        return configurations

    def _endpoint(self, path):
        url = f"https://127.0.0.1:{self._port}{path}"
        return {"url": url, "caBundle": self._certificates.authority_data}


async def publish_kubeconfig(management_api, workload, *, namespace: str, cluster: str):
    """The Secret through which Cluster API reaches a workload cluster."""
    metadata = {
        "namespace": namespace,
        "name": f"{cluster}-kubeconfig",
        "labels": {f"{CLUSTER_API}/cluster-name": cluster},
    }
    data = {"value": base64.b64encode(workload.kubeconfig.read_bytes()).decode()}
    secret = {"metadata": metadata, "type": f"{CLUSTER_API}/secret", "data": data}
    await management_api.create(SECRETS, secret)


async def _answers(url):
    try:
        async with aiohttp.request("GET", url) as answer:
            return answer.ok
    except aiohttp.ClientError:
        return False


async def _webhooks_apply(management, version):
    """Only a webhook objects to a Cluster whose class has no version that can be read."""
    topology = {"class": "any"} if version == "v1beta1" else {"classRef": {"name": "any"}}
    cluster = {
        "apiVersion": f"{CLUSTER_API}/{version}",
        "kind": CLUSTERS.kind,
        "metadata": {"name": "probe"},
        "spec": {"topology": topology | {"version": "none"}},
    }
    path = f"/apis/{CLUSTER_API}/{version}/namespaces/default/clusters?dryRun=All"
    try:
        await management.request("POST", path, cluster)
    except Refused as error:
        return "denied the request" in error.message
    return False
