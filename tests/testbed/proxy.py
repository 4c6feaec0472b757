"""A TCP proxy on loopback that can hold bytes back and cut connections."""

import asyncio
import socket
import struct
from contextlib import suppress


class _Link:
    def __init__(self, *ends: asyncio.StreamWriter):
        self.ends = ends
        self.is_dead = False
        self.active_at = asyncio.get_running_loop().time()

    def cut(self):
        for end in self.ends:
            end.transport.abort()

    def close(self):
        for end in self.ends:
            end.close()

    def reset(self):
        at_once = struct.pack("ii", 1, 0)
        for end in self.ends:
            with suppress(OSError):
                end.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, at_once
                )
        self.cut()

    def drop(self):
        self.is_dead = True


class Proxy:
    """It cannot look inside TLS, so its faults fall anywhere, also in the middle of a message."""

    def __init__(self, server_port: int, idle_seconds: float | None = None, how: str = "close"):
        """A connection idle for `idle_seconds` is ended by a "close", "reset" or silent "drop"."""
        self.idle_cuts = 0
        self._idle_seconds, self._how = idle_seconds, how
        self._server_port = server_port
        self._links: set[_Link] = set()
        self._requests_pass, self._replies_pass = asyncio.Event(), asyncio.Event()
        self.resume()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"https://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        self.cut()
        self.resume()

    def stall(self):
        self._requests_pass.clear()
        self._replies_pass.clear()

    def stall_replies(self):
        """Writes still take effect, but the client does not learn of it."""
        self._replies_pass.clear()

    def resume(self):
        self._requests_pass.set()
        self._replies_pass.set()

    def cut(self):
        """What was held back is lost."""
        for link in self._links:
            link.cut()

    def forget(self):
        """As a firewall that lost its table: open connections carry nothing, and never close."""
        for link in self._links:
            link.drop()

    async def _serve(self, from_client, to_client):
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._server_port)
        except OSError:
            to_client.transport.abort()
            return
        self._links.add(link := _Link(to_client, to_server))
        timer = asyncio.create_task(self._cut_when_idle(link))
        await asyncio.gather(
            _pump(link, from_client, self._requests_pass, to_server),
            _pump(link, from_server, self._replies_pass, to_client),
        )
        timer.cancel()
        self._links.remove(link)
        link.cut()

    async def _cut_when_idle(self, link):
        if self._idle_seconds is None:
            return
        now = asyncio.get_running_loop().time
        while (left := link.active_at + self._idle_seconds - now()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left)
        self.idle_cuts += 1
        {"close": link.close, "reset": link.reset, "drop": link.drop}[self._how]()


async def _pump(link, source, gate, target):
    with suppress(OSError):
        while data := await source.read(4096):
            link.active_at = asyncio.get_running_loop().time()
            await gate.wait()
            if target.is_closing():
                break
            if not link.is_dead:
                target.write(data)
                await target.drain()
    if not link.is_dead:
        target.close()
