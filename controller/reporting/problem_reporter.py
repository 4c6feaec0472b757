"""Tells of each problem when it appears, now and then while it lasts, and when it is over."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from controller.status.current import CurrentStatus
from controller.status.problems import Problem

logger = logging.getLogger(__name__)

INTERVAL_SECONDS = 10
REMINDER = timedelta(minutes=30)
"""By default, an API server drops an Event after an hour."""


class _Told(NamedTuple):
    problem: Problem
    time: datetime


class ProblemReporter:
    def __init__(
        self,
        status: CurrentStatus,
        now: Callable[[], datetime],
        announce: Callable[[Problem, datetime], None],
    ) -> None:
        self._status = status
        self._now = now
        self._announce = announce
        self._told: dict[tuple[object, ...], _Told] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            try:
                if self._status.stale_since is None:
                    self._report(self._now())
            except Exception:
                # A fault in a report must not end the controller.
                logger.exception("Problems were not fully reported")

    def _report(self, now: datetime) -> None:
        earlier, self._told = self._told, {}
        for problem in self._status.problems(now):
            # Figures and deadlines change, and are no news. Two mistakes of one kind are two.
            identity: tuple[object, ...] = (problem.effect, problem.subject, problem.reason.gist())
            while identity in self._told:
                identity = (*identity, "again")
            told = earlier.pop(identity, None)
            if told is None or now - told.time >= REMINDER:
                told = _Told(problem, now)
                logger.warning("%s", problem.describe())
                self._announce(problem, now)
            self._told[identity] = told
        for problem, _ in earlier.values():
            logger.info("%s no longer has the problem %s", problem.subject, problem.reason.code)
