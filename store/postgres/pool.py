"""A few connections, each with a thread, that all the writers of a process share.

psycopg_pool does not fit. It connects in the background and only logs a failure, so a caller would
wait for a bare timeout instead of learning at once that the password or the certificate is wrong.
It also reconnects ever more slowly after an outage, and has no threads to run blocking work on.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

import psycopg

from store.drivers import uninterrupted
from store.postgres.server import PostgresConnection, Server

T = TypeVar("T")

CONNECTIONS = 8


class ConnectionPool:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._threads = ThreadPoolExecutor(CONNECTIONS, thread_name_prefix="postgres")
        self._idle: deque[PostgresConnection] = deque()
        self._replies = 0
        self.users = 0

    async def run(self, work: Callable[[], T]) -> T:
        """When this returns or raises, the work is over, or will never begin."""
        job = self._threads.submit(work)
        outcome = asyncio.wrap_future(job)
        try:
            while not outcome.done():
                replies = self._replies
                await asyncio.wait([outcome], timeout=self._server.timeout_seconds)
                # A queue that moves is worth waiting in. One behind a silent server is not.
                if replies == self._replies and job.cancel():
                    raise psycopg.errors.ConnectionTimeout("no connection gets a reply")
        except asyncio.CancelledError:
            if not job.cancel():
                with suppress(Exception):
                    await uninterrupted(outcome)
            raise
        return outcome.result()

    @contextmanager
    def connection(self) -> Iterator[PostgresConnection]:
        """For the work that `run` was given."""
        connection = self._take()
        try:
            yield connection
        except psycopg.errors.ReadOnlySqlTransaction:
            connection.close()  # It leads to a standby, and a new one may find the primary.
            raise
        finally:
            if connection.closed:
                # What ended this one has most likely ended the others, perhaps without a word.
                self._close_idle()
            else:
                self._replies += 1
                self._idle.append(connection)

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self._close_idle()

    def _take(self) -> PostgresConnection:
        with suppress(IndexError):
            while (connection := self._idle.pop()).was_hung_up():
                connection.close()
            return connection
        return self._server.connect()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


# The server limits the connections of a whole process, so here the process is what shares.
_pools: dict[str, ConnectionPool] = {}


@contextmanager
def shared_pool(url: str) -> Iterator[ConnectionPool]:
    """It is closed with its last user."""
    pool = _pools[url] = _pools.get(url) or ConnectionPool(Server(url))
    pool.users += 1
    try:
        yield pool
    finally:
        pool.users -= 1
        if not pool.users:
            _pools.pop(url).close()
