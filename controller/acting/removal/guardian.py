"""Releases what we hold while nothing can be decided: the log or the planner has failed."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from controller.acting.context import Context
from controller.acting.removal.chores import GROUP_PATIENCE
from controller.acting.removal.pacing import Pacing
from controller.acting.removal.sweep import Sweep

logger = logging.getLogger(__name__)

OUTAGE_TOLERATED = timedelta(seconds=30)
CHECK_SECONDS = 15


async def guard(context: Context) -> None:
    """Runs for ever. A removal halts at the first sign of an outage, long before this acts."""
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        if context.settings.dry_run:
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
    """No intent is open then. A round must end with the spell, before the planner makes one."""

    def seconds_left() -> float:
        spell = context.state.ledger.set_aside.clusters.get("")
        return (spell.until - context.journal.now()).total_seconds() if spell else 0

    await _release(context, lambda: seconds_left() > 0, timedelta(0), seconds_left)


async def _release(
    context: Context,
    lasts: Callable[[], bool],
    after: timedelta,
    seconds_left: Callable[[], float | None],
) -> None:
    workload, management = context.workload_upkeep, context.management_upkeep
    sweep = Sweep(workload, management, context.settings, everything=False)
    pacing, is_clean = Pacing(GROUP_PATIENCE), False
    while lasts():
        if pacing.waited >= after and not is_clean:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds_left()):
                    findings = await sweep.round(overdue=pacing.is_overdue)
                for line in (*findings.changes, *findings.problems):
                    logger.warning("Releasing without a log: %r", line)
                is_clean = not findings.problems
        await asyncio.sleep(CHECK_SECONDS)
