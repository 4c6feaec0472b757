"""Where the writer's SQL runs. A unit of work is a whole transaction, never part of one."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

import aiosqlite

from store.sqlite import Sqlite

T = TypeVar("T")

Connect = Callable[[], Sqlite]


class Driver(Protocol):
    durable: bool
    """Whether a commit waits for the disk."""

    async def open(self, connect: Connect) -> None: ...

    async def run(self, work: Callable[[Sqlite], T]) -> T:
        """Run work in the order given. When this returns or raises, the work is over."""

    async def close(self) -> None: ...


class ThreadDriver:
    """Runs on aiosqlite's thread, so that the event loop never waits for the disk."""

    durable = True
    _worker: "_Worker"

    async def open(self, connect: Connect) -> None:
        self._worker = _Worker(connect, iter_chunk_size=64)
        try:
            await uninterrupted(self._worker)
        except BaseException:
            await self.close()
            raise

    async def run(self, work: Callable[[Sqlite], T]) -> T:
        return await uninterrupted(self._worker.call(work))

    async def close(self) -> None:
        await uninterrupted(self._worker.finish())


class InlineDriver:
    """Runs in the caller's thread. Under virtual time, a thread would make runs differ."""

    durable = False
    _db: Sqlite

    async def open(self, connect: Connect) -> None:
        self._db = connect()

    async def run(self, work: Callable[[Sqlite], T]) -> T:
        return work(self._db)

    async def close(self) -> None:
        self._db.close()


class _Worker(aiosqlite.Connection):
    _stopped: asyncio.Future[object] | None = None

    def stop(self) -> asyncio.Future[object] | None:
        self._stopped = super().stop()
        return self._stopped

    async def finish(self) -> None:
        await self.close()
        # After a failed open aiosqlite does not wait for its thread, which then prints a
        # traceback if the event loop has gone.
        if self._stopped is not None:
            await self._stopped

    async def call(self, work: Callable[[Sqlite], T]) -> T:
        result: T = await self._execute(work, self._conn)  # type: ignore[no-untyped-call]
        return result


async def uninterrupted(work: Awaitable[T]) -> T:
    """Cancelling cannot stop the thread, so hold a cancellation back until the work is over."""
    task = asyncio.ensure_future(work)
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation is not None:
        raise cancellation from None if task.cancelled() else task.exception()
    return task.result()
