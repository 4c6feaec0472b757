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
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.templates.declared import awaits_template
from controller.planning.templates.learned import learn_shape
from controller.runtime.records import numbered
from controller.state.state import State

ERROR_PATIENCE_SECONDS = 3
"""Long enough for the retries that get past a hiccup."""
_POLL_SECONDS = 0.5


class Blind(Exception):
    """Part of the cluster cannot be seen, and conclusions from the rest would mislead."""


async def survey(
    workload: Api, management: Api, settings: Settings, clock: Clock
) -> ClusterSnapshot:
    """What a controller with an empty log would plan from. Raises `Blind`."""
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
    first = ClusterSnapshot(state, settings, clock.now())
    lessons = [learn_shape(group, state.view, first.clock) for group in first.node_groups]
    _fold(state, [learned for learned in lessons if learned], clock)
    return ClusterSnapshot(state, settings, clock.now())


async def _until_complete(observer: Observer, state: State, clock: Clock) -> None:
    untroubled_at = clock.monotonic()
    while True:
        observer.changed.clear()
        # Also while the view is stale: a long list waits for us to drain it.
        _fold(state, observer.changes(state.view), clock)
        stale, view = observer.stale, state.view
        loading = any(awaits_template(group, view) for group in view.groups.values())
        if stale is None and observer.drained and not loading:
            return
        if stale is None or stale.error in (LISTING, BACKLOG):
            untroubled_at = clock.monotonic()
        elif clock.monotonic() - untroubled_at > ERROR_PATIENCE_SECONDS:
            raise Blind(f"{stale.source} cannot be watched: {stale.error}")
        await asyncio.sleep(0)
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_SECONDS):
                await observer.changed.wait()


def _fold(state: State, events: Sequence[Event], clock: Clock) -> None:
    for entry in numbered(events, state.ledger.position, clock.now()):
        state.apply(entry)
