"""The objects of one query, as last seen."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from random import Random
from typing import Generic, TypeVar

import msgspec

from controller.kube import reflector
from controller.kube.api import Api, ApiError, Json, NotFound, Query
from controller.observing.messages import stable_message

logger = logging.getLogger(__name__)

RELOCATE_SECONDS = 5

T = TypeVar("T")


class ObjectCache(Generic[T]):
    def __init__(
        self, api: Api, what: str, locate: Callable[[], Awaitable[Query]], read: Callable[[Json], T]
    ) -> None:
        self.objects: dict[str, T] = {}
        """By `namespace/name`. They stay as they are while there is a problem."""
        self.has_listed = False
        self.problem = f"the {what} have not been listed yet"
        self._api = api
        self._what = what
        self._locate = locate
        self._read = read

    async def run(self, rng: Random) -> None:
        """Until it is cancelled."""
        while True:
            try:
                await self._follow(await self._locate(), rng)
            except ApiError as error:
                self._fail(error)
                await asyncio.sleep(RELOCATE_SECONDS)

    async def _follow(self, query: Query, rng: Random) -> None:
        listed: dict[str, T] = {}
        async with aclosing(reflector.list_and_watch(self._api, query, rng)) as notices:
            async for notice in notices:
                match notice:
                    case reflector.ListStarted():
                        listed = {}
                    case reflector.Page():
                        listed.update(map(self._entry, notice.items))
                    case reflector.ListFinished():
                        self.objects, self.has_listed, self.problem = listed, True, ""
                    case reflector.Changed(raw):
                        self.objects.update([self._entry(raw)])
                    case reflector.Deleted(raw):
                        self.objects.pop(self._entry(raw)[0], None)
                    case reflector.Resumed():
                        self.problem = ""
                    case reflector.Interrupted(NotFound() as error):
                        # An upgrade may have retired the version.
                        raise error
                    case reflector.Interrupted(error):
                        self._fail(error)

    def _entry(self, raw: msgspec.Raw) -> tuple[str, T]:
        document = msgspec.json.decode(raw)
        metadata = document["metadata"]
        return f"{metadata['namespace']}/{metadata['name']}", self._read(document)

    def _fail(self, error: ApiError) -> None:
        problem = f"the {self._what} cannot be watched: {stable_message(str(error))}"
        if problem != self.problem:
            logger.warning("In the management cluster, %s", problem)
        self.problem = problem
