"""Releases what we hold while nothing can be decided: the log or the planner has failed."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from controller.acting.cleanup.driver import GROUP_PATIENCE
from controller.acting.cleanup.sweep import Sweep
from controller.acting.context import Context
from controller.acting.retry import Retry

logger = logging.getLogger(__name__)

OUTAGE_TOLERATED = timedelta(seconds=30)
CHECK_SECONDS = 15


async def watchdog(context: Context) -> None:
    """Runs for ever. A removal halts at the first sign of an outage, long before this acts."""
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        if context.settings.dry_run or context.awaits_lease:
            continue
        try:
            await _during_outage(context)
            await _while_set_aside(context)
        except Exception:
            logger.exception("Releasing without a decision failed, and will be tried again")


async def _during_outage(context: Context) -> None:
    position = context.state.ledger.position

    def lasts() -> bool:
        return bool(context.journal.failure) and context.state.ledger.position == position

    await _release(context, lasts, OUTAGE_TOLERATED, seconds_left=lambda: None)


async def _while_set_aside(context: Context) -> None:
    """While the whole cluster is set aside, no intent is open.

    A sweep must end when that time does, before the planner makes a new intent.
    """

    def seconds_left() -> float:
        period = context.state.ledger.set_aside.clusters.get("")
        return (period.until - context.journal.now()).total_seconds() if period else 0

    await _release(context, lambda: seconds_left() > 0, timedelta(0), seconds_left)


async def _release(
    context: Context,
    lasts: Callable[[], bool],
    after: timedelta,
    seconds_left: Callable[[], float | None],
) -> None:
    workload, management = context.workload_upkeep, context.management_upkeep
    sweep = Sweep(workload, management, context.settings, everything=False)
    retry, is_clean = Retry(GROUP_PATIENCE), False
    while lasts():
        if retry.waited >= after and not is_clean:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds_left()):
                    result = await sweep.round(overdue=retry.is_overdue)
                for line in (*result.changes, *result.problems):
                    logger.warning("Releasing without a log: %r", line)
                is_clean = not result.problems
        await asyncio.sleep(CHECK_SECONDS)
