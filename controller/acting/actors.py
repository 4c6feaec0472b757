"""Runs one task for each intent that the ledger holds open."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any

from controller.acting.cleanup.driver import NODE_PATIENCE, clean_up
from controller.acting.context import Context
from controller.acting.removal.driver import remove
from controller.acting.resize import raise_replicas
from controller.model.events.demand import ExpanderAnswered
from controller.model.events.faults import SetAside
from controller.model.events.traces import ChoreFinished
from controller.model.reasons.faults import InternalError
from controller.state.demand import Question

logger = logging.getLogger(__name__)

Action = Callable[[], Coroutine[Any, Any, None]]


async def _ask_expander(context: Context, question: Question) -> None:
    try:
        # Imported late, since gRPC is an optional extra.
        from controller.acting.grpc_expander.client import ask

        await ask(context, question)
    except Exception as error:
        logger.exception("Asking the gRPC expander failed")
        cause = InternalError.of(error, "acting").explain()
        await context.conclude(ExpanderAnswered(question.id, (), cause))


class Actors:
    """Intents come from the ledger alone, so a fresh one and one left by a crash are alike."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._running: dict[int, asyncio.Task[None]] = {}

    @property
    def are_idle(self) -> bool:
        return not self._running

    def dispatch(self, tasks: asyncio.TaskGroup) -> None:
        for decision, group, action in self._open_intents():
            if decision not in self._running:
                self._running[decision] = tasks.create_task(self._run(decision, group, action))

    def give_up(self, event: SetAside) -> None:
        """Ends the tasks whose intents the ledger has just dropped."""
        for decision in [*self._running]:
            if event.kind == "cluster" or decision == event.intent:
                self._running.pop(decision).cancel()

    def _open_intents(self) -> Iterator[tuple[int, str, Action]]:
        """Each with its group, if it has one."""
        context, ledger = self._context, self._context.state.ledger
        for group in ledger.growth.groups if ledger.changes.launches else ():
            if launch := ledger.changes.launches.get(group):
                yield launch.id, group, partial(raise_replicas, context, launch)
        for removal in ledger.changes.removals.values():
            if removal.step:
                yield removal.id, removal.group, partial(remove, context, removal)
        for cleanup in ledger.changes.cleanups.values():
            yield cleanup.id, cleanup.group or "", partial(clean_up, context, cleanup)
        for question in ledger.demand.questions if "grpc" in context.settings.expander else ():
            if question.answer is None:
                yield question.id, "", partial(_ask_expander, context, question)

    async def _run(self, decision: int, group: str, action: Action) -> None:
        try:
            await action()
        except Exception as error:
            logger.exception("Carrying out #%d failed", decision)
            reason = InternalError.of(error, "acting")
            if group:
                await self._context.conclude(SetAside("group", group, reason, intent=decision))
            else:
                # The planner would decide the same cleanup again at once.
                await asyncio.sleep(NODE_PATIENCE.total_seconds())
                await self._context.conclude(ChoreFinished(decision, (), reason))
        finally:
            self._running.pop(decision, None)
