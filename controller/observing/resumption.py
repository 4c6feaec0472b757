"""Lets a restart take up a large kind's watch from the log, and not list it again.

The view has every change up to the logged version, and perhaps later ones. So the changes since
that version are held back until the watch is current, or the log would show objects going back.
"""

import hashlib
from contextlib import suppress

from controller.kube.api import Api, ApiError, Ref
from controller.kube.reflector import Position
from controller.kube.resources import NAMESPACES
from controller.model.facts.watches import WatchPosition
from controller.observing.change_queue import Facts
from controller.observing.view_diff import ViewDiff

WORTH_RESUMING = 3000
"""Fewer objects are listed sooner than a watch can prove that it is current."""
LOGGING_SECONDS = 10
_CLUSTER = Ref(NAMESPACES, None, "kube-system")


class Resumption:
    def __init__(self, api: Api, key: str, reader: str, logged: WatchPosition | None) -> None:
        """`reader` names the build and settings. Without one, the kind is always listed."""
        self._api, self._key, self._reader, self._logged = api, key, reader, logged
        self._position = Position()
        self._origin = ""
        """Empty while no position may be logged."""
        self._logged_at: float | None = None
        self._is_void = False
        self.missed: dict[str, Facts] | None = None
        """By name, while the watch catches up."""

    async def begin(self) -> Position:
        """Only the first watch of a process resumes."""
        logged, self._logged = self._logged, None
        self._position, self.missed = Position(), None
        if logged and self._reader and logged.origin == await self._identify():
            self._origin = logged.origin
            self._position.version, self.missed = logged.resource_version, {}
        return self._position

    def caught_up(self) -> dict[str, Facts]:
        missed, self.missed = self.missed, None
        return missed or {}

    def void(self) -> None:
        """The view is about to change by other means than this watch."""
        self._origin, self._logged, self.missed = "", None, None
        self._is_void = True

    async def listed(self, objects: int) -> None:
        if self._reader and objects >= WORTH_RESUMING:
            self._origin, self._logged_at = await self._identify(), None

    def retract(self, diff: ViewDiff) -> None:
        """Must come before the kind's changes."""
        if self._is_void and not diff.full:
            self._is_void = False
            diff.remove(WatchPosition.__name__, self._key)

    def log_anew(self) -> None:
        """The view is now one whose position was another watch's."""
        self._is_void, self._logged_at = True, None

    def record(self, diff: ViewDiff, now: float, *, changed: bool) -> None:
        """Once the diff has all that the watch has delivered. A quiet kind logs nothing."""
        is_due = self._logged_at is None or (changed and now - self._logged_at >= LOGGING_SECONDS)
        if is_due and self._origin and self._position.version and not diff.full:
            self._logged_at = now
            diff.put(WatchPosition(self._key, self._origin, self._position.version))

    async def _identify(self) -> str:
        """Another cluster's versions can look like this one's."""
        with suppress(ApiError):
            uid = (await self._api.get(_CLUSTER))["metadata"]["uid"]
            return hashlib.sha256(f"{uid} {self._reader}".encode()).hexdigest()[:16]
        return ""
