"""A server on loopback that answers like an API server, and far faster, because it checks nothing.

It lets a benchmark offer more changes than a real one can take on a small machine.
"""

import asyncio
import time
from collections import defaultdict, deque
from contextlib import asynccontextmanager, suppress
from functools import partial

import msgspec
from aiohttp import web

from controller.kube.resources import ACCESS_REVIEWS
from controller.simulation import kinds
from controller.simulation.documents import merge
from tests.testbed.credentials import Certificates
from tests.testbed.process import free_port

KEPT_CHANGES = 2000


def event_line(kind: str, document) -> bytes:
    return msgspec.json.encode({"type": kind, "object": document}) + b"\n"


class StandIn:
    def __init__(self, objects):
        self._objects = defaultdict(dict)
        self._pods_by_node = defaultdict(dict)
        self._listings = {}
        self._version = 1
        self._history = defaultdict(partial(deque, maxlen=KEPT_CHANGES))
        self._watches = defaultdict(list)
        self.writes = defaultdict(list)
        """By plural, and by name, the time of each."""
        for resource, document in objects:
            self._keep(resource.plural, document)

    @asynccontextmanager
    async def serving(self, folder):
        """Yields a kubeconfig."""
        application, port = web.Application(), free_port()
        application.router.add_route("*", "/{path:.*}", self._answer)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        certificates = Certificates(folder)
        await runner.setup()
        try:
            await web.TCPSite(
                runner, "127.0.0.1", port, ssl_context=certificates.server_context()
            ).start()
            url = f"https://127.0.0.1:{port}"
            yield certificates.write_kubeconfig(folder / "kubeconfig", url, {"token": "none"})
        finally:
            await runner.cleanup()

    def put(self, resource, document):
        self._keep(resource.plural, document)
        self.announce(resource.plural, event_line("MODIFIED", document))

    def announce(self, plural, lines: bytes):
        """To the watches alone: a later list does not show these changes."""
        self._version += 1
        self._history[plural].append((self._version, lines))
        for watch in self._watches[plural]:
            watch.put_nowait((lines, False))

    def _keep(self, plural, document):
        metadata = document["metadata"]
        metadata["resourceVersion"] = str(self._version + 1)
        metadata.setdefault("uid", metadata["name"])
        key = metadata.get("namespace"), metadata["name"]
        self._objects[plural][key] = encoded = msgspec.json.encode(document)
        if plural == "pods":
            self._pods_by_node[document["spec"].get("nodeName")][key] = encoded

    async def _answer(self, request):
        parts = request.path.strip("/").split("/")
        if parts == ["version"]:
            return web.json_response({"gitVersion": "v1.34.0"})
        if len(parts) <= (3 if parts[0] == "apis" else 2):
            return web.json_response(_discovery(parts[1]))
        parts, namespace = parts[3 if parts[0] == "apis" else 2 :], None
        if len(parts) > 2 and parts[0] == "namespaces":
            _, namespace, *parts = parts
        parts, is_status = parts[:2], parts[2:] == ["status"]
        if request.method == "GET" and len(parts) == 1:
            respond = self._watch if "watch" in request.query else self._list
            return await respond(request, parts[0])
        if parts[0] == ACCESS_REVIEWS.plural:
            return web.json_response({"status": {"allowed": True}})
        known = self._objects[parts[0]].get((namespace, parts[-1]))
        if request.method != "POST" and known is None:
            raise web.HTTPNotFound
        document = msgspec.json.decode(known or b"{}")
        if request.method in ("POST", "PATCH", "PUT"):
            document = merge(document, await request.json())
            metadata = document["metadata"]
            metadata["generation"] = metadata.get("generation", 0) + (not is_status)
            self._keep(parts[0], document)
            self.announce(parts[0], event_line("MODIFIED", document))
            for key in {parts[0], parts[-1]}:
                self.writes[key].append(time.perf_counter())
        return web.json_response(document)

    async def _list(self, request, plural):
        _, _, node = request.query.get("fieldSelector", "").partition("spec.nodeName=")
        if node:
            on_it = [*map(msgspec.Raw, self._pods_by_node[node].values())]
            page = {"metadata": self._newest(), "items": on_it}
            return web.Response(body=msgspec.json.encode(page))
        start = int(request.query.get("continue", 0))
        if not start:
            self._listings[plural] = self._newest(), [*self._objects[plural].values()]
        version, listing = self._listings[plural]
        end = start + int(request.query.get("limit", len(listing)))
        metadata = version | {"continue": str(end) if end < len(listing) else ""}
        page = {"metadata": metadata, "items": [*map(msgspec.Raw, listing[start:end])]}
        return web.Response(body=msgspec.json.encode(page))

    async def _watch(self, request, plural):
        """As with a real server, a bookmark comes two seconds before the end."""
        answer, changes, loop = web.StreamResponse(), asyncio.Queue(), asyncio.get_running_loop()
        seconds, after = (int(request.query[key]) for key in ("timeoutSeconds", "resourceVersion"))
        for lines in (lines for version, lines in self._history[plural] if version > after):
            changes.put_nowait((lines, False))

        def mark(is_last):
            changes.put_nowait((event_line("BOOKMARK", {"metadata": self._newest()}), is_last))

        # One more at the end, since lines that were made beforehand have no true version.
        timers = loop.call_later(seconds - 2, mark, False), loop.call_later(seconds, mark, True)
        self._watches[plural].append(changes)
        try:
            with suppress(ConnectionError):
                await answer.prepare(request)
                while not (change := await changes.get())[1]:
                    await answer.write(change[0])
                await answer.write_eof(change[0])
        finally:
            self._watches[plural].remove(changes)
            for timer in timers:
                timer.cancel()
        return answer

    def _newest(self):
        return {"resourceVersion": str(self._version)}


def _discovery(group):
    """Serves as the answer both for the group and for its version."""
    version = {"version": "v1beta2"}
    served = [
        {"name": each.plural, "kind": each.kind, "namespaced": True}
        for each in (*kinds.CORE_KINDS, *kinds.PROVIDER_KINDS)
        if each.group == group
    ]
    return {"versions": [version], "preferredVersion": version, "resources": served}
