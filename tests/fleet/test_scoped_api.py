"""One Cluster's view of the management cluster, and the watches behind it."""

import asyncio
import json
from contextlib import aclosing

import pytest

from controller.fleet.scoped_api import ScopedApi
from controller.fleet.watches import HISTORY_LENGTH, SharedWatches
from controller.kube.api import Expired, NotFound, Query, Ref, Refused, Unreachable
from controller.kube.reflector import SILENCE_SECONDS
from controller.kube.resources import EVENTS, NAMESPACES, SECRETS
from controller.model.settings import Settings
from controller.observing.management import gcp
from controller.simulation import kinds, names
from controller.simulation.virtual_time import VirtualClock
from tests.kube.test_reflector import QUIET, Follower, Scripted, page
from tests.simulator.server import ApiServer

pytestmark = pytest.mark.virtual_time

MACHINES = Query(kinds.MACHINES, "team")


class Rig:
    def __init__(self):
        server = ApiServer(VirtualClock())
        self.admin, self.upstream = server.client("admin"), server.client("fleet")
        self.watches = SharedWatches(self.upstream)
        self.scoped = ScopedApi(server.client("scoped"), self.watches, "team/shop", Settings())

    async def add(self, resource, name, namespace="team", label="shop", spec="shop", owners=()):
        metadata = {
            "namespace": namespace,
            "name": name,
            "labels": {names.CLUSTER_NAME: label} if label else {},
            "ownerReferences": [{"kind": "Cluster", "name": owner} for owner in owners],
        }
        await self.admin.create(resource, {"metadata": metadata, "spec": {"clusterName": spec}})

    async def listed(self, query=MACHINES):
        page = json.loads(await self.scoped.list(query))
        return [item["metadata"]["name"] for item in page["items"]], page["metadata"][
            "resourceVersion"
        ]

    async def changes(self, version, query=MACHINES, seconds=1):
        seen = []
        try:
            async with (
                asyncio.timeout(seconds),
                aclosing(self.scoped.watch(query, version)) as lines,
            ):
                async for line in lines:
                    if line and (event := json.loads(line))["type"] != "BOOKMARK":
                        seen.append((event["type"], event["object"]["metadata"]["name"]))
        except TimeoutError:
            return seen


@pytest.fixture
async def rig():
    made = Rig()
    for namespace in ("team", "other"):
        await made.admin.create(NAMESPACES, {"metadata": {"name": namespace}})
    yield made
    await made.watches.close()


@pytest.mark.parametrize(
    ("resource", "fields", "is_shown"),
    [
        (kinds.MACHINES, {}, True),
        (kinds.MACHINES, {"namespace": "other"}, False),
        (kinds.MACHINES, {"label": "bank", "spec": "bank"}, False),
        (kinds.MACHINE_DEPLOYMENTS, {"spec": "bank"}, False),
        (kinds.CLUSTERS, {}, False),
        (kinds.DRAIN_RULES, {"label": ""}, True),
        (kinds.DRAIN_RULES, {"namespace": "other"}, False),
        (kinds.INFRA_TEMPLATES, {"label": ""}, True),
        (kinds.INFRA_TEMPLATES, {"label": "", "owners": ["bank"]}, False),
        (kinds.INFRA_TEMPLATES, {"label": "bank", "owners": ["bank", "shop"]}, True),
    ],
    ids=lambda value: getattr(value, "kind", str(value)),
)
async def test_lists_watches_and_gets_show_only_what_is_ours(rig, resource, fields, is_shown):
    query = Query(resource, "team")
    _, version = await rig.listed(query)

    await rig.add(resource, "x", **fields)

    assert await rig.changes(version, query) == [("ADDED", "x")] * is_shown
    assert (await rig.listed(query))[0] == ["x"] * is_shown
    if not is_shown:
        with pytest.raises(NotFound):
            await rig.scoped.get(Ref(resource, "team", "x"))


async def test_only_the_selected_events_of_our_own_machines_are_shown(rig):
    await rig.add(kinds.MACHINES, "ours")
    await rig.add(kinds.MACHINES, "theirs", label="bank", spec="bank")
    await rig.listed()
    query = Query(EVENTS, "team", field_selector=gcp.WARNINGS)
    _, version = await rig.listed(query)

    for name, machine, kind in (
        ("a", "ours", "Warning"),
        ("b", "ours", "Normal"),
        ("c", "theirs", "Warning"),
    ):
        about = {"involvedObject": {"kind": "GCPMachine", "name": machine}, "type": kind}
        await rig.admin.create(EVENTS, {"metadata": {"namespace": "team", "name": name}, **about})

    assert await rig.changes(version, query) == [("ADDED", "a")]
    assert (await rig.listed(query))[0] == ["a"]


async def test_an_object_that_is_ours_no_longer_counts_as_deleted(rig):
    await rig.add(kinds.MACHINES, "x")
    await rig.add(kinds.MACHINES, "x", namespace="other")
    _, version = await rig.listed()

    await rig.admin.delete(Ref(kinds.MACHINES, "other", "x"))
    assert await rig.changes(version) == []
    labels = {"metadata": {"labels": {names.CLUSTER_NAME: "bank"}}}
    await rig.admin.patch(Ref(kinds.MACHINES, "team", "x"), labels)

    assert await rig.changes(version) == [("DELETED", "x")]


async def test_other_namespaces_and_kinds_are_out_of_reach(rig):
    for request in (
        lambda: rig.scoped.list(Query(kinds.MACHINES)),
        lambda: rig.scoped.list(Query(SECRETS, "team")),
        lambda: rig.scoped.get(Ref(SECRETS, "team", "bank-kubeconfig")),
        lambda: rig.scoped.patch(Ref(kinds.MACHINE_DEPLOYMENTS, "other", "x"), {}),
        lambda: rig.scoped.delete(Ref(kinds.CLUSTERS, "team", "shop")),
    ):
        with pytest.raises(Refused, match="a fleet does not"):
            await request()


async def test_a_shared_watch_that_lags_does_not_take_a_list_back_in_time(rig):
    await rig.listed()
    rig.upstream.lag("Machine", 5)
    await rig.add(kinds.MACHINES, "earlier")
    listed, version = await rig.listed()
    await rig.add(kinds.MACHINES, "later")

    assert listed == ["earlier"]
    assert await rig.changes(version, seconds=10) == [("ADDED", "later")]


async def test_a_watch_from_before_what_is_remembered_must_list_again(rig):
    _, version = await rig.listed()
    for number in range(HISTORY_LENGTH + 1):
        await rig.add(kinds.MACHINES, f"x{number}", namespace="other")
    await asyncio.sleep(1)

    with pytest.raises(Expired):
        await rig.changes(version)


async def test_silence_of_the_shared_watch_is_passed_on(rig):
    _, version = await rig.listed()
    rig.upstream.silence()

    with pytest.raises(Unreachable, match="silent"):
        await rig.changes(version, seconds=SILENCE_SECONDS + 1)


def follower_of(watches, lists):
    scoped = ScopedApi(lists, watches, "team/shop", Settings())
    return Follower(scoped, query=MACHINES)


async def test_a_wait_that_an_error_event_asks_for_is_honoured():
    busy = {"code": 429, "message": "busy", "details": {"retryAfterSeconds": 40}}
    error = json.dumps({"type": "ERROR", "object": busy}).encode()
    watches = SharedWatches(Scripted([page(5)], [[b"", 1, error], QUIET]))
    follower = follower_of(watches, Scripted([page(5)], []))

    assert (await follower.after(40))[-1] == "Interrupted"
    assert await follower.after(5) == ["Resumed"]
    await watches.close()


async def test_a_garbled_page_starts_the_list_anew():
    watches = SharedWatches(Scripted([page(5)], [QUIET]))
    lists = Scripted([page(5, more="t"), b"<html>", page(5)], [])

    await follower_of(watches, lists).after(10)

    assert lists.tokens == ["", "t", ""]
    await watches.close()


async def test_a_garbled_line_of_the_shared_watch_leads_to_a_list():
    watches = SharedWatches(Scripted([page(5)], [[b"", 1, b"<html>"], QUIET]))
    follower = follower_of(watches, Scripted([page(5)], []))

    assert (await follower.after(10))[3:] == ["Interrupted", "ListStarted", "Page", "ListFinished"]
    await watches.close()
