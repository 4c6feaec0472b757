"""Reports each problem when it appears, now and then while it lasts, and when it is over."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from controller.status.current import CurrentStatus
from controller.status.problems import Problem

logger = logging.getLogger(__name__)

INTERVAL_SECONDS = 10
REMINDER = timedelta(minutes=30)
"""By default, an API server drops an Event after an hour."""


class _Reported(NamedTuple):
    problem: Problem
    time: datetime


@dataclass
class ProblemReporter:
    status: CurrentStatus
    now: Callable[[], datetime]
    record_event: Callable[[Problem, datetime], None]
    _reported: dict[tuple[object, ...], _Reported] = field(default_factory=dict)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            try:
                if self.status.stale_since is None:
                    self._report(self.now())
            except Exception:
                # A fault in a report must not end the controller.
                logger.exception("Problems were not fully reported")

    def _report(self, now: datetime) -> None:
        earlier, self._reported = self._reported, {}
        for problem in self.status.problems(now):
            # A reason's figures and deadlines keep changing, so they are no part of its identity.
            identity: tuple[object, ...] = (problem.effect, problem.subject, problem.reason.gist())
            while identity in self._reported:  # One subject can have two mistakes of a kind.
                identity = (*identity, "again")
            reported = earlier.pop(identity, None)
            if reported is None or now - reported.time >= REMINDER:
                reported = _Reported(problem, now)
                logger.warning("%s", problem.describe())
                self.record_event(problem, now)
            self._reported[identity] = reported
        for problem, _ in earlier.values():
            logger.info("%s no longer has the problem %s", problem.subject, problem.reason.code)
