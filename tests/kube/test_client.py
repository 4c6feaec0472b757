import asyncio
import json
from contextlib import aclosing
from random import Random

import pytest
from aiohttp import ClientTimeout, web

from controller.kube import client
from controller.kube.api import Conflict, Forbidden, Query, Ref, Refused, Unreachable
from controller.kube.follow import Changed, Interrupted, Resumed, follow
from controller.kube.rate_limit import RateLimit
from controller.kube.resources import LEASES, NODES, PODS
from controller.simulation.kinds import MACHINES
from tests.kube.loopback import TOKEN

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
        "timeoutSeconds": "45",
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
        monkeypatch.setattr(client, "WATCH_TIMEOUT", ClientTimeout(sock_read=0.1))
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
    versions = iter("78")

    async def handler(request):
        if "watch" in request.query:
            return await next(watches)(request)
        return web.json_response({"metadata": {"resourceVersion": next(versions)}, "items": None})

    server.handler = handler
    async with server.client() as api, aclosing(follow(api, Query(PODS), Random(0))) as notices:
        kinds = [type(await anext(notices)) for _ in range(6)]
    assert kinds[3:] == [Interrupted, Changed, Resumed]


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
