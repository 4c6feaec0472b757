"""What the in-memory server offers beyond the contract that it shares with the real one."""

import asyncio
import json
from contextlib import aclosing

import pytest

from controller.kube.api import Conflict, Expired, Forbidden, NotFound, Query, Ref, Unreachable
from controller.kube.resources import ACCESS_REVIEWS, CONFIG_MAPS, NODES
from controller.simulation.kinds import CLUSTER_API, MACHINE_DEPLOYMENTS
from controller.simulation.virtual_time import VirtualClock
from tests.simulator.server import ApiServer

pytestmark = pytest.mark.virtual_time

N1 = Ref(NODES, None, "n1")
CORDON = {"spec": {"unschedulable": True}}


@pytest.fixture
def server():
    return ApiServer(VirtualClock())


@pytest.fixture
async def api(server):
    await server.client("admin").create(NODES, {"metadata": {"name": "n1"}})
    return server.client("capstan")


async def test_the_history_names_who_changed_what(server, api):
    seen = []
    server.subscribe(seen.append)

    await api.patch(N1, CORDON)
    await api.patch(N1, CORDON)
    await api.delete(N1)

    assert [(w.client, w.verb) for w in seen] == [("capstan", "patch"), ("capstan", "delete")]
    assert "spec" not in seen[0].before
    assert (seen[0].after["spec"], seen[1].after) == (CORDON["spec"], None)
    assert list(server.history[1:]) == seen


async def test_a_lost_reply_hides_a_write_that_happened(api):
    api.lose_reply(kind="Node")

    with pytest.raises(Unreachable):
        await api.patch(N1, CORDON)

    assert (await api.patch(N1, {}))["spec"] == CORDON["spec"]


async def test_a_refusal_hits_one_connection_and_shows_in_access_reviews(server, api):
    review = {"spec": {"resourceAttributes": {"verb": "delete", "resource": "nodes"}}}
    fault = api.refuse(403, verb="delete", kind="Node")

    with pytest.raises(Forbidden):
        await api.delete(N1)
    assert not (await api.create(ACCESS_REVIEWS, review))["status"]["allowed"]
    assert (await server.client("admin").create(ACCESS_REVIEWS, review))["status"]["allowed"]

    fault.lift()
    await api.delete(N1)
    assert server.objects(NODES) == []


async def test_someone_can_get_in_just_before_a_conditional_write(server, api):
    version = (await api.get(N1))["metadata"]["resourceVersion"]
    api.before_write(lambda _: server.client("admin").patch(N1, CORDON))

    with pytest.raises(Conflict):
        await api.delete(N1, resource_version=version)


async def test_a_lagging_watch_delivers_late_and_a_silent_one_not_even_bookmarks(api):
    clock = VirtualClock()
    api.lag("Node", 30)
    async with aclosing(api.watch(Query(NODES), "2")) as lines:
        await anext(lines)
        await api.patch(N1, CORDON)
        assert json.loads(await anext(lines))["type"] == "MODIFIED"
        assert clock.monotonic() == pytest.approx(30, abs=0.01)

        api.silence("Node")
        waiting = asyncio.ensure_future(anext(lines))
        await asyncio.sleep(600)
        assert not waiting.done()
        api.heal()
        assert json.loads(await waiting)["type"] == "BOOKMARK"

        api.disconnect()
        with pytest.raises(Unreachable):
            await anext(lines)


async def test_pages_show_one_moment_until_it_is_compacted(server, api):
    for name in "abc":
        await api.create(CONFIG_MAPS, {"metadata": {"name": name, "namespace": "default"}})
    token = json.loads(await api.list(Query(CONFIG_MAPS), limit=1))["metadata"]["continue"]
    await api.delete(Ref(CONFIG_MAPS, "default", "b"))

    rest = json.loads(await api.list(Query(CONFIG_MAPS), continue_token=token))
    assert [item["metadata"]["name"] for item in rest["items"]] == ["b", "c"]

    server.compact()
    with pytest.raises(Expired):
        await api.list(Query(CONFIG_MAPS), continue_token=token)
    events = [json.loads(line) async for line in api.watch(Query(NODES), "2") if line]
    assert [(event["type"], event["object"]["code"]) for event in events] == [("ERROR", 410)]


async def test_an_old_server_shows_v1beta1_and_a_patch_loses_nothing():
    server = ApiServer(VirtualClock(), cluster_api_versions=["v1beta1"])
    api, model = server.client("capstan"), server.model_client("model")
    stored = Ref(MACHINE_DEPLOYMENTS, "default", "a")
    machine = {
        "infrastructureRef": {"apiGroup": "infra.example", "kind": "T", "name": "t"},
        "deletion": {"nodeDrainTimeoutSeconds": 3690},
    }
    spec = {"replicas": 1, "rollout": {"strategy": {"type": "OnDelete"}}}
    spec["template"] = {"spec": machine}
    status = {"readyReplicas": 1, "deprecated": {"v1beta1": {"readyReplicas": 2}}}
    await model.create(MACHINE_DEPLOYMENTS, {"metadata": {"name": "a"}, "spec": spec})
    await model.patch(stored, {"status": status}, subresource="status")
    (served,) = [r for r in await api.discover(CLUSTER_API) if r.kind == "MachineDeployment"]

    shown = await api.patch(Ref(served, "default", "a"), {"spec": {"replicas": 2}})

    assert shown["spec"]["strategy"] == {"type": "OnDelete"}
    assert shown["spec"]["template"]["spec"] == {
        "infrastructureRef": {"apiVersion": "infra.example/v1beta1", "kind": "T", "name": "t"},
        "nodeDrainTimeout": "1h1m30s",
    }
    assert shown["status"] == {"readyReplicas": 2, "v1beta2": {"readyReplicas": 1}}
    assert [entry["manager"] for entry in shown["metadata"]["managedFields"]] == ["capstan"]
    after = await model.get(stored)
    assert (after["spec"], after["status"]) == ({**spec, "replicas": 2}, status)
    with pytest.raises(NotFound):
        await api.get(stored)
