"""What makes a check say no-go, though the clusters can be reached and read."""

import asyncio
import json

import pytest

from controller.checking.conflicts import owner_of_replicas
from controller.kube.api import Ref, Resource
from controller.kube.lease import Lease, LeaseTiming
from controller.kube.resources import PODS
from controller.simulation import kinds
from tests.checking.test_cluster import WORKERS, Check, codes

pytestmark = pytest.mark.virtual_time


@pytest.fixture
async def check(world):
    await world.add_group("workers")
    return Check(world)


async def take_lease(world, identity, namespace="autoscaling"):
    where = {"namespace": namespace, "name": "cluster-autoscaler"}
    lease = Lease(world.workload, world.clock, **where, identity=identity, timing=LeaseTiming())
    await lease.acquire()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "would wait"),
        ({"any_namespace": False}, "at once"),
        ({"leader_elect": False}, "at once"),
    ],
)
async def test_a_rival_lease_is_a_finding_while_it_is_renewed(world, check, settings, words):
    await take_lease(world, "cluster-autoscaler-7xk2p")

    [finding] = (await check(**settings))["findings"]
    assert finding["subject"] == "Lease/autoscaling/cluster-autoscaler"
    assert words in finding["summary"]
    assert (await check(dry_run=True))["ok"]

    await asyncio.sleep(120)
    assert (await check(**settings))["ok"]


async def test_our_own_leader_is_no_rival(world, check):
    for namespace in ("kube-system", "autoscaling"):
        await take_lease(world, "capstan-0_1234", namespace)

    assert (await check())["ok"]


async def test_a_second_install_is_a_rival_unless_they_keep_to_their_namespaces(world, check):
    await take_lease(world, "capstan-0_1234", "kube-system")
    await take_lease(world, "capstan-0_5678")

    [finding] = (await check())["findings"]
    assert finding["subject"] == "Lease/autoscaling/cluster-autoscaler"
    assert "Stop that Capstan" in finding["remedy"]
    assert not (await check(any_namespace=False))["ok"]


async def test_a_tool_that_syncs_replicas_from_git_is_a_finding(world, check):
    flux = world.management_server.client("kustomize-controller")
    await flux.patch(
        Ref(kinds.MACHINE_DEPLOYMENTS, "default", "workers"), {"spec": {"replicas": 1}}
    )

    [finding] = (await check())["findings"]

    assert (finding["code"], finding["subject"]) == ("ReplicasOwned", WORKERS)
    assert "kustomize-controller" in finding["summary"]


@pytest.mark.parametrize(
    ("manager", "operation", "field", "applied", "is_owner"),
    [
        ("terraform", "Apply", "replicas", {}, True),
        ("terraform", "Apply", "template", {}, False),
        ("cluster-autoscaler", "Update", "replicas", {}, False),
        ("kubectl", "Update", "replicas", {"replicas": 3}, False),
        ("argocd-controller", "Update", "template", {"replicas": 3}, True),
        ("argocd-controller", "Update", "template", {}, False),
    ],
)
def test_only_a_manager_that_will_set_replicas_again_owns_them(
    manager, operation, field, applied, is_owner
):
    entry = {"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {f"f:{field}": {}}}}
    last = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"spec": applied})}

    owner = owner_of_replicas({"managedFields": [entry], "annotations": last})

    assert owner == (manager if is_owner else "")


async def test_a_pod_with_resource_claims_is_a_finding(world, check):
    spec = {"containers": [{"name": "a"}], "resourceClaims": [{"name": "gpu"}]}
    metadata = {"namespace": "default", "name": "train"}
    await world.workload.create(PODS, {"metadata": metadata, "spec": spec})

    assert "FeatureLacking" in codes(await check())


@pytest.mark.parametrize(("items", "found"), [([], []), ([{}], ["FeatureLacking"])])
async def test_a_provisioning_request_is_a_finding_and_its_definition_is_not(check, items, found):
    requests = Resource("autoscaling.x-k8s.io", "v1", "ProvisioningRequest", "provisioningrequests")
    discover, list_ = check.workload.discover, check.workload.list

    async def with_requests(group):
        return [requests] if group == requests.group else await discover(group)

    async def listing(query, **options):
        if query.resource == requests:
            return json.dumps({"items": items}).encode()
        return await list_(query, **options)

    check.workload.discover, check.workload.list = with_requests, listing

    assert codes(await check()) == found
