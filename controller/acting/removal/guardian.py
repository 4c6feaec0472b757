"""Releases what we hold while the log cannot be written, and so nothing can be decided."""

import asyncio
import logging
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
        if context.journal.failure and not context.settings.dry_run:
            await _during_outage(context)


async def _during_outage(context: Context) -> None:
    workload, management = context.workload_upkeep, context.management_upkeep
    sweep = Sweep(workload, management, context.settings, everything=False)
    position = context.state.ledger.position
    pacing, is_clean = Pacing(GROUP_PATIENCE), False
    while context.journal.failure and context.state.ledger.position == position:
        if pacing.waited >= OUTAGE_TOLERATED and not is_clean:
            findings = await sweep.round(overdue=pacing.is_overdue)
            for line in (*findings.changes, *findings.problems):
                logger.warning("Releasing without a log: %r", line)
            is_clean = not findings.problems
        await asyncio.sleep(CHECK_SECONDS)
