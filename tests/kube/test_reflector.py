import asyncio
import json
from itertools import pairwise
from random import Random

import pytest

from controller.kube import client, reflector
from controller.kube.api import Expired, Forbidden, Query, Ref, Silent, Unreachable, status_error
from controller.kube.reflector import Changed, Deleted, Interrupted, Page, list_and_watch
from controller.kube.resources import CONFIG_MAPS, NODES
from controller.simulation.virtual_time import VirtualClock
from tests.simulator.server import ApiServer

pytestmark = pytest.mark.virtual_time

LISTING = ["ListStarted", "Page", "ListFinished"]


def name_in(raw):
    return json.loads(bytes(raw))["metadata"]["name"]


class Follower:
    """Follows a query in the background, and keeps what it is told."""

    def __init__(self, api, seed=0, query=None):
        self.notices, self.times, self.names, self.fresh = [], [], set(), False
        self._task = asyncio.create_task(self._run(api, seed, query or Query(CONFIG_MAPS)))

    async def _run(self, api, seed, query):
        async for notice in list_and_watch(api, query, Random(seed)):
            self.notices.append(notice)
            self.times.append(asyncio.get_running_loop().time())
            match notice:
                case reflector.ListStarted():
                    self.names = set()
                case Page(items):
                    self.names |= set(map(name_in, items))
                case Changed(raw):
                    self.names.add(name_in(raw))
                case Deleted(raw):
                    self.names.remove(name_in(raw))
                case _:
                    self.fresh = not isinstance(notice, Interrupted)

    async def after(self, seconds):
        """The kinds of the notices that come in this time."""
        start = len(self.notices)
        await asyncio.sleep(seconds)
        assert not self._task.done()
        return [type(notice).__name__ for notice in self.notices[start:]]


class Scripted:
    """Each step is bytes to send, an error to raise, or seconds to wait. The last one repeats."""

    def __init__(self, lists, watches):
        self._lists, self._watches = list(lists), list(watches)
        self.tokens, self.watched_from = [], []

    async def list(self, query, *, limit=0, continue_token=""):
        self.tokens.append(continue_token)
        answer = self._lists.pop(0) if len(self._lists) > 1 else self._lists[0]
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def watch(self, query, resource_version):
        self.watched_from.append(resource_version)
        for step in self._watches.pop(0) if len(self._watches) > 1 else self._watches[0]:
            if isinstance(step, Exception):
                raise step
            if isinstance(step, bytes):
                yield step
            else:
                await asyncio.sleep(step)


def page(version, *names, more=""):
    metadata = {"resourceVersion": str(version), "continue": more}
    items = [{"metadata": {"name": name}} for name in names]
    return json.dumps({"metadata": metadata, "items": items}).encode()


def event(kind, version, name=""):
    metadata = {"name": name, "resourceVersion": str(version)}
    return json.dumps({"type": kind, "object": {"metadata": metadata}}).encode()


QUIET = [b"", 45]
CUT = [b"", 5, Unreachable("cut")]
LOST = [b"", 5, Silent("timed out")]


async def test_an_idle_resource_without_bookmarks_stays_fresh_and_is_listed_once():
    api = Scripted([page(5, "a")], [QUIET])
    assert await Follower(api).after(86400) == LISTING
    assert len(api.watched_from) > 1000


async def test_a_bookmark_moves_the_point_from_which_the_watch_reopens():
    api = Scripted([page(5)], [[b"", event("BOOKMARK", 9)], QUIET])
    assert await Follower(api).after(10) == LISTING
    assert api.watched_from == ["5", "9"]


async def test_a_cut_watch_goes_on_from_its_last_version_and_the_view_stays_fresh():
    api = Scripted([page(5), page(99)], [[b"", event("ADDED", 6, "a"), *CUT], CUT])
    assert await Follower(api).after(12) == [*LISTING, "Changed"]
    assert (api.watched_from, api.tokens) == (["5", "6", "6"], [""])


async def test_a_cut_watch_that_cannot_be_opened_again_is_an_interruption_at_once():
    follower = Follower(Scripted([page(5)], [CUT, [Unreachable("refused")]]))
    assert await follower.after(5.01) == [*LISTING, "Interrupted"]


@pytest.mark.parametrize("how", ["close", "reset"])
async def test_cuts_do_not_hide_that_a_watch_is_silent(how):
    api = ApiServer(VirtualClock()).client("follower")
    api.cut_idle(10, how)
    api.silence()
    assert (await Follower(api).after(71))[:4] == [*LISTING, "Interrupted"]


async def behind_a_load_balancer(idle_seconds, how, *, bookmarks):
    """The notices of ten minutes in which other kinds change, and then one ConfigMap comes."""
    server = ApiServer(VirtualClock())
    api, writer = server.client("follower"), server.client("writer")
    api.cut_idle(idle_seconds, how, bookmarks=bookmarks)
    follower = Follower(api)
    for step in range(30):
        await writer.create(NODES, {"metadata": {"name": f"node-{step}"}})
        await asyncio.sleep(20)
    await writer.create(CONFIG_MAPS, {"metadata": {"namespace": "default", "name": "a"}})
    await asyncio.sleep(0.01)
    return [type(notice).__name__ for notice in follower.notices], api.requests["list", "ConfigMap"]


@pytest.mark.parametrize("bookmarks", [True, False])
@pytest.mark.parametrize("how", ["close", "reset", "drop"])
@pytest.mark.parametrize("idle_seconds", [10, 35])
async def test_an_idle_limit_costs_no_list_and_no_stale_spell(idle_seconds, how, bookmarks):
    outcome = await behind_a_load_balancer(idle_seconds, how, bookmarks=bookmarks)
    assert outcome == ([*LISTING, "Changed"], 1)


async def test_longer_watches_would_be_dropped_in_silence(monkeypatch):
    monkeypatch.setattr(client, "WATCH_SECONDS", 12)
    notices, lists = await behind_a_load_balancer(10, "drop", bookmarks=False)
    assert "Interrupted" in notices
    assert lists > 30


async def test_the_view_is_fresh_only_after_the_last_missed_change():
    backlog = [b"", event("ADDED", 6, "a"), 1.5, event("DELETED", 7, "a"), 40]
    follower = Follower(Scripted([page(5), page(7)], [LOST, backlog, QUIET]))
    assert await follower.after(100) == [*LISTING, "Interrupted", "Changed", "Deleted", "Resumed"]


async def test_a_view_that_missed_nothing_resumes_at_once():
    follower = Follower(Scripted([page(5)], [LOST, QUIET]))
    assert await follower.after(6) == [*LISTING, "Interrupted", "Resumed"]


@pytest.mark.parametrize("newest", [9, 2, "opaque"], ids=["quiet", "restored", "opaque"])
async def test_a_watch_that_cannot_be_shown_to_have_caught_up_leads_to_one_list(newest):
    follower = Follower(Scripted([page(5, "a"), page(newest, "b")], [LOST, QUIET]))
    assert await follower.after(1000) == [*LISTING, "Interrupted", *LISTING]
    assert follower.names == {"b"}
    assert follower.times[-1] < 8


@pytest.mark.parametrize(
    "step",
    [
        Expired(410, "too old"),
        b'{"type": "ERROR", "object": {"code": 410, "message": "too old"}}',
        b"<html>",
        b'{"type": "ADDED", "object": null}',
    ],
)
async def test_expired_or_garbled_history_is_listed_again(step):
    api = Scripted([page(5), page(8)], [[step], QUIET])
    assert await Follower(api).after(10) == [*LISTING, "Interrupted", *LISTING]
    assert api.watched_from == ["5", "8"]


@pytest.mark.parametrize(
    ("status", "tokens", "names"), [(410, ["", "t", ""], {"b"}), (503, ["", "t", "t"], {"a", "b"})]
)
async def test_a_failed_page_is_retried_unless_the_list_has_expired(status, tokens, names):
    api = Scripted([page(5, "a", more="t"), status_error(status, "no"), page(5, "b")], [QUIET])
    follower = Follower(api)
    await follower.after(10)
    assert (api.tokens, follower.names, follower.fresh) == (tokens, names, True)


@pytest.mark.parametrize(("steps", "noticed_at"), [([b"", 1e6], 65), ([1e6], 10)])
async def test_a_silent_watch_is_an_interruption(steps, noticed_at):
    follower = Follower(Scripted([page(5)], [steps, QUIET]))
    assert await follower.after(1000) == [*LISTING, "Interrupted", "Resumed"]
    assert follower.times[3] == pytest.approx(noticed_at)


async def test_a_slow_caller_is_not_mistaken_for_a_silent_watch():
    api = Scripted([page(5)], [[b"", event("ADDED", 6, "a"), event("ADDED", 7, "b")]])
    notices = list_and_watch(api, Query(CONFIG_MAPS), Random(0))
    for _ in range(4):
        await anext(notices)
        await asyncio.sleep(1000)
    assert isinstance(await anext(notices), Changed)
    await notices.aclose()


async def test_retries_slow_down_to_a_limit_and_differ_between_followers():
    first, second = (Follower(Scripted([Forbidden(403, "no")], []), seed) for seed in (1, 2))
    assert set(await first.after(600)) == {"Interrupted"}
    gaps = [later - earlier for earlier, later in pairwise(first.times)]
    assert gaps[0] <= 0.25
    assert all(7.5 <= gap <= 15 for gap in gaps[6:])
    assert not set(first.times[1:]) & set(second.times[1:])


async def test_retry_after_is_honoured():
    follower = Follower(Scripted([status_error(429, "busy", 40), page(5)], [QUIET]))
    assert await follower.after(41) == ["Interrupted", *LISTING]
    assert follower.times[1] >= 40


async def test_retry_after_is_honoured_where_long_timers_fire_early(monkeypatch):
    loop = asyncio.get_running_loop()
    call_later = loop.call_later

    def early(delay, *arguments):
        return call_later(delay - 1 if delay > 2 else delay, *arguments)

    monkeypatch.setattr(loop, "call_later", early)
    follower = Follower(Scripted([status_error(429, "busy", 40), page(5)], [QUIET]))
    await follower.after(42)
    assert follower.times[1] >= 40


@pytest.mark.parametrize(
    "steps", [[b""], [b"", Unreachable("cut")], [b"", Expired(410, "old")], [Forbidden(403, "no")]]
)
async def test_a_server_that_ends_every_watch_at_once_is_not_flooded(steps):
    api = Scripted([page(5)], [steps])
    follower = Follower(api)
    await follower.after(600)
    assert len(api.watched_from) < 70
    assert not follower.fresh


@pytest.mark.parametrize("seed", range(10))
async def test_after_any_faults_a_fresh_view_matches_the_server(seed, monkeypatch):
    monkeypatch.setattr(reflector, "PAGE_SIZE", 2)
    rng, server = Random(seed), ApiServer(VirtualClock())
    api, writer = server.client("follower"), server.client("writer")
    follower, names, checks = Follower(api), set(), 0
    faults = [api.disconnect, api.heal, api.heal, api.cut_watches, server.compact]
    faults.append(lambda: api.refuse(rng.choice([410, 429, 500]), times=2))
    for step in range(200):
        rng.choice(faults)()
        if (name := rng.choice("abcdefg")) in names:
            await writer.delete(Ref(CONFIG_MAPS, "default", name))
        else:
            await writer.create(CONFIG_MAPS, {"metadata": {"namespace": "default", "name": name}})
        names ^= {name}
        await writer.create(NODES, {"metadata": {"name": f"node-{step}"}})
        await asyncio.sleep(rng.uniform(0.1, 10))
        if follower.fresh:
            checks += 1
            assert follower.names == names
    assert checks > 10
