"""Lists, then watches, as client-go's reflector does, and also says when the view is stale.

A view is fresh from `ListFinished` or `Resumed` until the next `Interrupted`. A broken
connection is no interruption: as when the server ends a watch, the next one starts at once from the
last resourceVersion.

An open watch does not prove that we have seen what happened during an interruption. So we ask the
server for its newest version, and call the view fresh once the watch has reached it. A quiet
resource may never get there, since versions count the changes of every resource and bookmarks are
optional. Then we list again.
"""

import asyncio
import random
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

import msgspec

from controller.kube.api import Api, ApiError, Expired, Query, Refused, Silent, Unreachable
from controller.kube.responses import Garbled, decode, decode_event
from controller.kube.waiting import sleep_at_least
from controller.model.backoff import exponential_backoff

# For every page, etcd counts all the keys that remain. So a long list is cheaper in few pages.
PAGE_SIZE = 3000
# Any `Api` ends a watch, or sends a bookmark, well within this. One over HTTP notices much sooner.
SILENCE_SECONDS = 65
ACCEPT_SECONDS = 10
CATCH_UP_SECONDS = 2
RESTART_SECONDS = 3
"""The shortest watch that gets a bookmark. A restart waits for that, since its list is long."""

_HEALTHY_WATCH_SECONDS = 1
_FIRST_BACKOFF_SECONDS = 0.25
_MAX_BACKOFF_SECONDS = 15
_MAX_RETRY_AFTER_SECONDS = 300


@dataclass(frozen=True, slots=True)
class ListStarted:
    """Forget the pages of any list that did not finish."""


@dataclass(frozen=True, slots=True)
class Page:
    """The items share the page's memory: decode or copy them rather than keep them."""

    items: Sequence[msgspec.Raw]


@dataclass(frozen=True, slots=True)
class ListFinished:
    """The view is fresh, and whatever was in no page is gone."""


@dataclass(frozen=True, slots=True)
class Changed:
    raw: msgspec.Raw


@dataclass(frozen=True, slots=True)
class Deleted:
    raw: msgspec.Raw


@dataclass(frozen=True, slots=True)
class Interrupted:
    """The view is stale from now on. Repeated for each failed attempt to recover."""

    error: ApiError


@dataclass(frozen=True, slots=True)
class Resumed:
    """The view is fresh again: every missed change has been delivered."""


Notification = ListStarted | Page | ListFinished | Changed | Deleted | Interrupted | Resumed


@dataclass(slots=True)
class Position:
    """Where a watch begins, and how far it has come since."""

    version: str = ""
    """Empty while a list is needed."""
    watch_seconds: int = 0
    """For the watches that begin from now on, if not the client's usual time."""


async def list_and_watch(
    api: Api, query: Query, rng: random.Random, position: Position | None = None
) -> AsyncGenerator[Notification, None]:
    """Never ends and raises no `ApiError`. It reads at most one page ahead of the caller."""
    reflector = _Reflector(api, query, position or Position())
    while True:
        try:
            async with aclosing(reflector.advance()) as notifications:
                async for notification in notifications:
                    yield notification
        except ApiError as error:
            reflector.interrupt(error)
            yield Interrupted(error)
            await sleep_at_least(_backoff_seconds(reflector.failures, error, rng))


class Watcher:
    """Opens one watch after another, and minds how long nothing has come through them."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._silent_seconds = 0.0

    async def until_cut(self, query: Query, version: str) -> AsyncGenerator[bytes, None]:
        """`Api.watch`, except that a watch which is cut after it was accepted simply ends."""
        now, accepted = asyncio.get_running_loop().time, False
        heard_at, self._silent_seconds = now() - self._silent_seconds, 0
        try:
            async with aclosing(self._api.watch(query, version)) as lines:
                async for line in lines:
                    accepted = True
                    yield line
                    heard_at = now() if line else heard_at
        except Unreachable as error:
            if not accepted or isinstance(error, Silent | Garbled):
                raise
            # A proxy that cuts idle connections early must not hide that nothing gets through.
            if now() - heard_at > SILENCE_SECONDS and not query.watch_seconds:
                raise Silent(f"the watch was silent for over {SILENCE_SECONDS} s") from None
            self._silent_seconds = now() - heard_at


def _backoff_seconds(failures: int, error: ApiError, rng: random.Random) -> float:
    ceiling = exponential_backoff(_FIRST_BACKOFF_SECONDS, failures - 1, _MAX_BACKOFF_SECONDS)
    asked = error.retry_after_seconds if isinstance(error, Refused) else None
    return min(asked or 0, _MAX_RETRY_AFTER_SECONDS) + rng.uniform(ceiling / 2, ceiling)


class _Versions(msgspec.Struct, frozen=True, gc=False):
    version: str = msgspec.field(default="", name="resourceVersion")
    continue_token: str | None = msgspec.field(default=None, name="continue")


class _Object(msgspec.Struct, gc=False):
    metadata: _Versions


class _List(msgspec.Struct):
    metadata: _Versions
    items: list[msgspec.Raw] | None = None


class _Reflector:
    """The resourceVersion or page that one query has reached, and whether that is current."""

    def __init__(self, api: Api, query: Query, position: Position) -> None:
        self._api = api
        self._watcher = Watcher(api)
        self._query = query
        self._at = position
        self._is_restart = bool(position.version)
        self._continue_token = ""
        self._fresh = False
        self._brief_watches = 0
        self.failures = 0

    def interrupt(self, error: ApiError) -> None:
        self._is_restart &= not self._fresh
        self._fresh = False
        self.failures += 1
        if isinstance(error, Expired | Garbled):
            self._at.version = self._continue_token = ""

    def advance(self) -> AsyncGenerator[Notification, None]:
        return self._watch() if self._at.version else self._list()

    async def _list(self) -> AsyncGenerator[Notification, None]:
        next_page: asyncio.Task[_List] | None = None
        try:
            while not self._at.version:
                page = await (next_page or self._fetch(self._continue_token))
                # The server makes the next page while the caller works through this one.
                token = page.metadata.continue_token or ""
                next_page = asyncio.create_task(self._fetch(token)) if token else None
                if not self._continue_token:
                    yield ListStarted()
                yield Page(page.items or ())
                self._continue_token = token
                if not token:
                    self._at.version = page.metadata.version
        finally:
            if next_page:
                next_page.cancel()
        self._fresh = True
        yield ListFinished()

    async def _fetch(self, token: str) -> _List:
        data = await self._api.list(self._query, limit=PAGE_SIZE, continue_token=token)
        page = decode(data, _List)
        if not page.metadata.version:
            raise Garbled("the list has no resourceVersion")
        return page

    async def _watch(self) -> AsyncGenerator[Notification, None]:
        goal = 0 if self._fresh else await self._newest_version()
        if goal is None:
            self._at.version = ""
            return
        loop = asyncio.get_running_loop()
        opened_at, opened_version = loop.time(), self._at.version
        accepted = False
        is_restart = self._is_restart and not self._fresh
        seconds = RESTART_SECONDS if is_restart else self._at.watch_seconds
        query = replace(self._query, watch_seconds=seconds) if seconds else self._query
        async with aclosing(self._watcher.until_cut(query, self._at.version)) as lines:
            while (line := await self._next_line(lines, accepted=accepted)) is not None:
                accepted = True
                if line and (change := self._read(line)):
                    yield change
                if (
                    not self._fresh
                    and self._at.version.isdecimal()
                    and int(self._at.version) >= goal
                ):
                    self._fresh = True
                    yield Resumed()
        useful = self._at.version != opened_version
        self._watch_ended(healthy=useful or loop.time() - opened_at >= _HEALTHY_WATCH_SECONDS)

    async def _newest_version(self) -> int | None:
        """None if a watch cannot lead there, as after etcd was restored from a backup."""
        page = await self._api.list(self._query, limit=1)
        newest = decode(page, _List).metadata.version
        if (
            newest.isdecimal()
            and self._at.version.isdecimal()
            and int(newest) >= int(self._at.version)
        ):
            return int(newest)
        return None

    async def _next_line(
        self, lines: AsyncGenerator[bytes, None], *, accepted: bool
    ) -> bytes | None:
        """None when the watch has ended, or has gone quiet before catching up."""
        patience = RESTART_SECONDS if self._is_restart else CATCH_UP_SECONDS
        timeout = SILENCE_SECONDS + self._at.watch_seconds if self._fresh else patience
        try:
            async with asyncio.timeout(timeout if accepted else ACCEPT_SECONDS):
                return await anext(lines, None)
        except TimeoutError:
            if not accepted:
                raise Unreachable(f"the watch was not accepted in {ACCEPT_SECONDS} s") from None
            if self._fresh:
                raise Silent(f"the watch was silent for {timeout} s") from None
            return None

    def _read(self, line: bytes) -> Changed | Deleted | None:
        event = decode_event(line)
        self._at.version = decode(event.object, _Object).metadata.version or self._at.version
        self.failures = 0
        if event.type == "BOOKMARK":
            return None
        return Deleted(event.object) if event.type == "DELETED" else Changed(event.object)

    def _watch_ended(self, *, healthy: bool) -> None:
        self._brief_watches = 0 if healthy else self._brief_watches + 1
        if self._brief_watches > 1:
            raise Unreachable("the server keeps closing the watch at once")
        if not self._fresh:
            self._at.version = ""
        elif healthy:
            self.failures = 0
