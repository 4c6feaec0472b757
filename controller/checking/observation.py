"""One look at both clusters, folded into a state that is never logged."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from random import Random

from controller.kube.api import Api
from controller.model.clock import Clock
from controller.model.event import Event
from controller.model.events.lifecycle import ControllerStarted, ViewSynced
from controller.model.settings import Settings
from controller.observing.informer import BACKLOG, LISTING
from controller.observing.observer import Observer
from controller.runtime.records import numbered
from controller.runtime.tasks import wait_at_most
from controller.state.state import State
from controller.status.templates import are_templates_loading, shapes_to_learn

ERROR_PATIENCE_SECONDS = 3
"""Long enough for the retries that get past a hiccup."""
_POLL_SECONDS = 0.5


class IncompleteView(Exception):
    """Part of the cluster cannot be seen, and conclusions from the rest would mislead."""


async def observe_once(workload: Api, management: Api, settings: Settings, clock: Clock) -> State:
    """What a controller with an empty log would plan from. Raises `IncompleteView`."""
    state = State()
    _fold(state, [ControllerStarted("", settings)], clock)
    observer = Observer(workload, management, settings, Random())
    observing = asyncio.create_task(observer.run())
    try:
        await _until_complete(observer, state, clock)
    finally:
        observing.cancel()
        with suppress(asyncio.CancelledError):
            await observing
    _fold(state, [ViewSynced()], clock)
    _fold(state, shapes_to_learn(state, settings, clock.now()), clock)
    return state


async def _until_complete(observer: Observer, state: State, clock: Clock) -> None:
    last_healthy = clock.monotonic()
    while True:
        observer.changed.clear()
        # Also while the view is stale: a long list waits for us to drain it.
        _fold(state, observer.changes(state.view), clock)
        stale = observer.stale
        if stale is None and observer.drained and not are_templates_loading(state.view):
            return
        if stale is None or stale.error in (LISTING, BACKLOG):
            last_healthy = clock.monotonic()
        elif clock.monotonic() - last_healthy > ERROR_PATIENCE_SECONDS:
            raise IncompleteView(f"{stale.source} cannot be watched: {stale.error}")
        await asyncio.sleep(0)
        await wait_at_most(observer.changed, _POLL_SECONDS)


def _fold(state: State, events: Sequence[Event], clock: Clock) -> None:
    for entry in numbered(events, state.ledger.position, clock.now()):
        state.apply(entry)
