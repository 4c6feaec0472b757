"""Runs one task for each intent that the ledger holds open."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any

from controller.acting.context import Context
from controller.acting.removal.chores import do_chore
from controller.acting.removal.driver import remove
from controller.acting.resize import raise_replicas

Action = Callable[[], Coroutine[Any, Any, None]]


class Actors:
    """Intents come from the ledger alone, so a fresh one and one left by a crash are alike."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._running: set[int] = set()

    def dispatch(self, tasks: asyncio.TaskGroup) -> None:
        for decision, action in self._open_intents():
            if decision not in self._running:
                self._running.add(decision)
                tasks.create_task(self._run(decision, action))

    def _open_intents(self) -> Iterator[tuple[int, Action]]:
        for record in self._context.state.ledger.growth.groups.values():
            if record.resize:
                yield record.resize.id, partial(raise_replicas, self._context, record.resize)
        removals = self._context.state.ledger.removals
        for removal in removals.under_way.values():
            if removal.step:
                yield removal.id, partial(remove, self._context, removal)
        for chore in removals.chores.values():
            yield chore.id, partial(do_chore, self._context, chore)

    async def _run(self, decision: int, action: Action) -> None:
        try:
            await action()
        finally:
            self._running.discard(decision)
