"""Runs planning passes so that none can hold up the event loop, or end the process."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial

from controller.model.event import Event
from controller.model.events.lifecycle import PassPlanned, Scope
from controller.model.settings import Settings
from controller.planning.disruption.consolidation.market import Interrupted
from controller.planning.plan import Plan, plan
from controller.runtime.bisection import culprits
from controller.runtime.records import numbered, to_records
from controller.runtime.schedule import Schedule
from controller.state.state import State

logger = logging.getLogger(__name__)

_THREADS = ThreadPoolExecutor(4, thread_name_prefix="planning")
"""Not the default executor, which resolves host names. Few, since each contends for the GIL."""


class PassRunner:
    """A pass runs in a thread, so the Lease is renewed however long it takes.

    The journal must log nothing meanwhile, since that would change the state under it.
    """

    def __init__(
        self,
        state: State,
        settings: Settings,
        schedule: Schedule,
        is_urgent: Callable[[], bool] = lambda: False,
        may_decide: Callable[[], bool] = lambda: True,
    ) -> None:
        """`may_decide` is asked once a pass has found something to decide."""
        self._may_decide = may_decide
        self._is_urgent = is_urgent
        self._state = state
        self._settings = settings
        self._schedule = schedule

    async def run(self, scope: Scope, now: datetime) -> Sequence[Event]:
        """What to log: the pass with its decisions, or the objects on which it fails."""
        state, cursor, scanned = self._state, self._schedule.cursor, self._schedule.scanned
        if scope is Scope.SEARCH:
            cursor, scanned = self._schedule.search.cursor, None
        if state.ledger.set_aside.unlogged:
            return []
        attempt = partial(self._attempt, now, scope, cursor, scanned)
        in_thread = partial(asyncio.get_running_loop().run_in_executor, _THREADS)
        try:
            result: Plan = await in_thread(attempt, state)
        except Interrupted:
            return []
        except Exception as error:
            if scope is Scope.SEARCH:
                # To set an object aside would hold up scale-ups, which no saving is worth.
                logger.exception("A search for cheaper nodes failed")
                self._schedule.planned(scope, now, Plan((), None))
                return []
            logger.exception("A planning pass failed. Looking for the object that it fails on")
            found: Sequence[Event] = await in_thread(culprits, error, state, now, attempt)
            return found
        if result.decisions and not self._may_decide():
            return []
        self._schedule.planned(scope, now, result)
        if not result.decisions:
            return []
        position, count = state.ledger.position, len(result.decisions)
        return [PassPlanned(position, now, scope, count, cursor, scanned), *result.decisions]

    def _attempt(
        self, now: datetime, scope: Scope, cursor: int, scanned: datetime | None, state: State
    ) -> Plan:
        result = plan(state, self._settings, now, scope, cursor, scanned, self._is_urgent)
        # A decision that cannot be encoded is an error of the pass too.
        to_records(numbered(result.decisions, 0, now), state.view, log_id="")
        return result
