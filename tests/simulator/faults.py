"""Things that go wrong on a connection, and the requests that they go wrong for."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

from controller.kube.api import Json, Resource

WRITE_VERBS = ("create", "update", "patch", "delete", "evict")


@dataclass(frozen=True, slots=True)
class Request:
    verb: str
    resource: Resource
    name: str = ""
    body: Json | None = None


@dataclass(slots=True)
class Fault:
    """Runs `effect` on matching requests. An empty verb, kind or name matches any.

    The verb "write" stands for all of `WRITE_VERBS`. Without `times`, it lasts until lifted.
    """

    effect: Callable[[Request], object]
    verb: str
    kind: str
    name: str
    times: int | None
    status: int | None = None
    hits: int = 0

    def lift(self) -> None:
        self.times = self.hits

    def applies_to(self, request: Request) -> bool:
        verbs = WRITE_VERBS if self.verb == "write" else (self.verb or request.verb,)
        return (
            (self.times is None or self.hits < self.times)
            and request.verb in verbs
            and self.kind in ("", request.resource.kind)
            and self.name in ("", request.name)
        )


async def strike(faults: list[Fault], request: Request) -> None:
    for fault in tuple(faults):
        if fault.applies_to(request):
            fault.hits += 1
            if inspect.isawaitable(outcome := fault.effect(request)):
                await outcome
