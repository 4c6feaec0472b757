"""The process's only port: metrics, liveness and readiness."""

import errno
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus

from aiohttp import web

from controller.model.terminal import inert
from controller.telemetry.meters import Meters

Check = Callable[[], str]
"""Returns what is wrong, or nothing."""

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_LAST_REQUEST_SECONDS = 0.5


class AddressError(Exception):
    pass


@asynccontextmanager
async def serving(
    address: str, meters: Meters, *, alive: Check, ready: Check
) -> AsyncIterator[None]:
    async def metrics(request: web.Request) -> web.Response:
        return web.Response(body=meters.scrape(), headers={"Content-Type": _METRICS_TYPE})

    application = web.Application()
    application.router.add_get("/metrics", metrics)
    application.router.add_get("/health-check", _probe(alive, HTTPStatus.INTERNAL_SERVER_ERROR))
    application.router.add_get("/ready-check", _probe(ready, HTTPStatus.SERVICE_UNAVAILABLE))
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=_LAST_REQUEST_SECONDS)
    await runner.setup()
    try:
        await _listen(runner, address)
        yield
    finally:
        await runner.cleanup()


def _probe(check: Check, failure: int) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def answer(request: web.Request) -> web.Response:
        if problem := check():
            return web.Response(status=failure, text=f"Error: {inert(problem)}")
        return web.Response(text="OK")

    return answer


async def _listen(runner: web.AppRunner, address: str) -> None:
    host, _, port = address.rpartition(":")
    try:
        await web.TCPSite(runner, host.strip("[]") or None, int(port)).start()
    except (OSError, UnicodeError) as error:
        # asyncio's own text repeats the address as a tuple.
        code = error.errno if isinstance(error, OSError) else None
        why = os.strerror(code) if code and code in errno.errorcode else error
        raise AddressError(
            f"cannot serve metrics and health checks on {address}: {why}. Choose another --address."
        ) from None
