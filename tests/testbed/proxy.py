"""A TCP proxy on loopback that can hold bytes back and cut connections."""

import asyncio
from contextlib import suppress


class _Link:
    def __init__(self, *ends: asyncio.StreamWriter):
        self.ends = ends
        self.is_dead = False

    def cut(self):
        for end in self.ends:
            end.transport.abort()


class Proxy:
    """It cannot look inside TLS, so its faults fall anywhere, also in the middle of a message."""

    def __init__(self, server_port: int):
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
            link.is_dead = True

    async def _serve(self, from_client, to_client):
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._server_port)
        except OSError:
            to_client.transport.abort()
            return
        self._links.add(link := _Link(to_client, to_server))
        await asyncio.gather(
            _pump(link, from_client, self._requests_pass, to_server),
            _pump(link, from_server, self._replies_pass, to_client),
        )
        self._links.remove(link)
        link.cut()


async def _pump(link, source, gate, target):
    with suppress(OSError):
        while data := await source.read(4096):
            await gate.wait()
            if target.is_closing():
                break
            if not link.is_dead:
                target.write(data)
                await target.drain()
    if not link.is_dead:
        target.close()
