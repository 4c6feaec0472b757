import asyncio
import json
from contextlib import aclosing
from random import Random

import pytest
import trustme
from aiohttp import ClientTimeout, web

from controller.acting.guard import GuardedApi, WritesSuspended
from controller.kube import client, session
from controller.kube.api import Conflict, Forbidden, Query, Ref, Refused, Unreachable
from controller.kube.rate_limit import RateLimit, limited, urgently
from controller.kube.reflector import Changed, list_and_watch
from controller.kube.resources import LEASES, NODES, PODS
from controller.simulation.kinds import MACHINES
from controller.simulation.virtual_time import VirtualClock
from tests.kube.loopback import TOKEN, LoopbackServer
from tests.simulator.server import ApiServer
from tests.testbed.proxy import Proxy

POD = Ref(PODS, "default", "web")


async def stream(request, *chunks):
    response = web.StreamResponse()
    await response.prepare(request)
    for chunk in chunks:
        await response.write(chunk)
        await asyncio.sleep(0)
    return response


async def watched(api):
    return [line async for line in api.watch(Query(PODS), "7")]


@pytest.mark.parametrize(
    ("status", "body", "kind", "message"),
    [
        (403, '{"kind": "Status", "message": "no RBAC"}', Forbidden, "no RBAC"),
        (409, '{"message": "modified"}', Conflict, "modified"),
        (502, "Bad\x1b[2J Gateway\n", Refused, "Bad [2J Gateway"),
        (500, "", Refused, "no reason given"),
        (400, f"Authorization: Bearer {TOKEN}", Refused, "Authorization: Bearer [redacted]"),
        pytest.param(503, "x" * 200_000, Refused, "x" * 1000, id="huge"),
    ],
)
async def test_an_error_status_is_raised_by_reads_and_watches(server, status, body, kind, message):
    server.answer(status=status, text=body)
    async with server.client() as api:
        for call in (api.get(POD), api.list(Query(PODS)), watched(api)):
            with pytest.raises(kind) as raised:
                await call
            assert (raised.value.status, raised.value.message) == (status, message)
    assert len(server.requests) == 3


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("soon", None), ("-1", None)])
async def test_retry_after_reaches_the_caller(server, header, seconds):
    server.answer(status=429, headers={"Retry-After": header})
    async with server.client() as api:
        with pytest.raises(Refused) as raised:
            await api.evict(POD)
    assert raised.value.retry_after_seconds == seconds


async def test_a_login_page_is_not_taken_for_success(server):
    server.answer(text="<html>Sign in</html>")
    async with server.client() as api:
        with pytest.raises(Unreachable, match="not what an API server sends"):
            await api.delete(POD)


async def test_events_arrive_whole_whatever_their_size_and_however_they_are_cut(server):
    huge = b"x" * 9_000_000
    server.handler = lambda request: stream(request, b"o", b"ne\ntwo\n\nth", b"ree\n", huge, b"\n")
    async with server.client() as api:
        assert await watched(api) == [b"", b"one", b"two", b"three", huge]
    assert dict(server.requests[0].query) == {
        "watch": "true",
        "resourceVersion": "7",
        "allowWatchBookmarks": "true",
        "timeoutSeconds": "8",
    }


async def cut_off(request):
    response = await stream(request, b"{}\n")
    request.transport.abort()
    return response


async def stall(request):
    await stream(request, b"{}\n")
    await asyncio.Event().wait()


async def never_answer(request):
    await asyncio.Event().wait()


async def end_mid_event(request):
    return await stream(request, b'{"type":')


@pytest.mark.parametrize("fault", [cut_off, stall, never_answer, end_mid_event])
async def test_an_incomplete_answer_is_unreachable(server, monkeypatch, fault):
    if fault in (stall, never_answer):
        monkeypatch.setattr(client, "WATCH_SILENCE_SECONDS", 0.1)
        monkeypatch.setattr(client, "REQUEST_TIMEOUT", ClientTimeout(total=0.1))
    server.handler = fault
    async with server.client() as api:
        for call in (watched(api), api.patch(POD, {})):
            with pytest.raises(Unreachable):
                await call


async def test_following_carries_on_after_a_cut_connection(server):
    event = {"type": "ADDED", "object": {"metadata": {"resourceVersion": "8"}}}
    watches = iter(
        [cut_at_once, lambda request: stream(request, f"{json.dumps(event)}\n".encode())]
    )

    async def handler(request):
        if "watch" in request.query:
            return await next(watches)(request)
        return web.json_response({"metadata": {"resourceVersion": "7"}, "items": None})

    server.handler = handler
    async with (
        server.client() as api,
        aclosing(list_and_watch(api, Query(PODS), Random(0))) as notices,
    ):
        kinds = [type(await anext(notices)) for _ in range(4)]
    assert kinds[3:] == [Changed]
    assert [request.query.get("resourceVersion") for request in server.requests] == [None, "7", "7"]


async def cut_at_once(request):
    response = await stream(request, b"{")
    request.transport.abort()
    return response


async def test_discovery_puts_the_preferred_version_first_and_skips_one_not_yet_served(server):
    async def handler(request):
        if request.path == "/apis/g":
            versions = [{"version": name} for name in ("v3", "v2", "v1")]
            return web.json_response({"versions": versions, "preferredVersion": versions[2]})
        kinds = [{"name": "things", "kind": "Thing", "namespaced": True}]
        return web.json_response({"resources": kinds}, status=404 if "v3" in request.path else 200)

    server.handler = handler
    async with server.client() as api:
        assert [each.version for each in await api.discover("g")] == ["v1", "v2"]


async def test_a_custom_object_gets_a_merge_patch_under_our_name(server):
    async with server.client() as api:
        await api.patch(Ref(MACHINES, "ns", "a?b"), {"spec": {}}, subresource="status")
    (request,) = server.requests
    assert request.content_type == "application/merge-patch+json"
    assert request.path == "/apis/cluster.x-k8s.io/v1beta2/namespaces/ns/machines/a?b/status"
    assert dict(request.query) == {"fieldManager": "capstan"}


@pytest.mark.parametrize("name", ["", ".", "..", "../pods/web", "a%2Fb"])
async def test_a_name_that_would_address_something_else_is_never_sent(server, name):
    async with server.client() as api:
        with pytest.raises(Refused, match="cannot be the name"):
            await api.delete(Ref(NODES, None, name))
    assert not server.requests


async def test_the_rate_limit_holds_up_everything_but_the_lease_watches_and_later_pages(server):
    server.answer(text="{}\n")
    async with server.client(qps=0.0001, burst=1) as api:
        await api.get(POD)
        held_up = asyncio.create_task(api.list(Query(PODS)))
        await api.patch(Ref(LEASES, "kube-system", "leader"), {})
        await watched(api)
        await api.list(Query(PODS), continue_token="next")
        assert not held_up.done()
        held_up.cancel()
    assert [request.method for request in server.requests] == ["GET", "PATCH", "GET", "GET"]


@pytest.mark.virtual_time
async def test_the_rate_limit_allows_a_burst_and_then_a_steady_rate():
    limit, loop = RateLimit(5, 2), asyncio.get_running_loop()

    async def passed_at():
        await limit.wait()
        return loop.time()

    for _ in range(2):
        start = loop.time()
        times = await asyncio.gather(*(passed_at() for _ in range(4)))
        assert [time - start for time in times] == pytest.approx([0, 0, 0.2, 0.4])
        await asyncio.sleep(3600)


@pytest.mark.virtual_time
async def test_an_urgent_request_waits_for_at_most_one_other():
    limit, loop = RateLimit(5, 1), asyncio.get_running_loop()
    crowd = asyncio.gather(*(limit.wait() for _ in range(50)))
    await asyncio.sleep(1.01)
    with urgently():
        await limit.wait()
    assert loop.time() == pytest.approx(1.4)
    await crowd
    assert loop.time() == pytest.approx(10)


class Switch:
    """A permit like the Lease's: good for ten seconds at a time, until it is turned off."""

    is_on = True

    def __call__(self):
        if not self.is_on:
            raise WritesSuspended("it is off")
        return 10


@pytest.mark.virtual_time
@pytest.mark.parametrize("spare", [False, True])
async def test_a_write_is_checked_after_its_wait_for_the_rate_limit_however_long(spare):
    server, permit = ApiServer(VirtualClock()), Switch()
    ways = limited(server.client("capstan"), 1 / 15, 1)
    # As in a fleet, where a second guard lies between.
    api = GuardedApi(GuardedApi(ways[spare], Switch()), permit)
    await api.list(Query(NODES))
    writes = [api.create(NODES, {"metadata": {"name": name}}) for name in "abc"]
    outcomes = asyncio.gather(*writes, return_exceptions=True)
    await asyncio.sleep(31)
    permit.is_on = False
    assert [type(each) for each in await outcomes].count(WritesSuspended) == 1
    assert len(server.objects(NODES)) == 2


async def test_a_write_is_checked_again_once_it_has_a_connection(server):
    permit = Switch()
    async with server.client() as api:
        write = asyncio.create_task(GuardedApi(api, permit).delete(POD))
        await asyncio.sleep(0)
        permit.is_on = False
        with pytest.raises(WritesSuspended):
            await write
        await api.get(POD)
    assert [request.method for request in server.requests] == ["GET"]


async def test_a_delete_whose_reply_is_lost_is_not_sent_again(server):
    async def hang_up(request):
        request.transport.abort()
        return web.Response()

    async with server.client() as api:
        await api.get(POD)
        server.handler = hang_up
        with pytest.raises(Unreachable):
            await api.delete(POD)
    assert [request.method for request in server.requests] == ["GET", "DELETE"]


async def test_a_connection_that_has_been_idle_is_not_used_again(server, monkeypatch):
    assert session.IDLE_SECONDS < client.WATCH_SECONDS < 10
    monkeypatch.setattr(session, "IDLE_SECONDS", 0.01)
    async with Proxy(server.port, idle_seconds=0.5, how="drop") as proxy:
        server.url = proxy.url
        async with server.client() as api:
            await api.get(POD)
            await asyncio.sleep(0.6)
            await api.delete(POD)
    assert proxy.idle_cuts == 0


async def test_the_authority_may_be_an_intermediate_one(tmp_path):
    root = trustme.CA()
    async with LoopbackServer(tmp_path / "server", root.create_child_ca()) as server:
        async with server.client() as api:
            assert (await api.get(POD))["user"] == TOKEN
        root.create_child_ca().cert_pem.write_to_path(server.certificates.authority)
        async with server.client() as api:
            with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
                await api.get(POD)
