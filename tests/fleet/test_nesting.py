"""One Cluster's deeply nested object is in the lists and watches that all Clusters share."""

import asyncio
import json
from contextlib import aclosing

import pytest
from aiohttp import web

from controller.fleet.context import connect_fleet
from controller.kube.api import Query
from controller.model.settings import Settings
from controller.simulation import kinds
from tests.testbed.process import free_port

TRICKY = ']}\\"[{\\'


def cluster(name, version, levels):
    metadata = {"namespace": name, "name": name, "resourceVersion": version}
    text = json.dumps({"spec": {"value": "DEEP", "after": TRICKY}, "metadata": metadata})
    return text.replace(
        '"DEEP"', '{"a":[' * (levels // 2) + json.dumps(TRICKY) + "]}" * (levels // 2)
    )


@pytest.mark.parametrize("levels", [2, 900, 9000])
async def test_the_other_objects_and_fields_can_still_be_read(levels):
    objects, port = [cluster("deep", "2", levels), cluster("plain", "3", 2)], free_port()
    done = asyncio.Event()

    async def answer(request):
        if "watch" in request.query:
            stream = web.StreamResponse()
            await stream.prepare(request)
            for each in objects:
                await stream.write(f'{{"type": "ADDED", "object": {each}}}\n'.encode())
            await done.wait()
            return stream
        items = ",".join(objects)
        return web.Response(text=f'{{"metadata": {{"resourceVersion": "1"}}, "items": [{items}]}}')

    runner, query = web.ServerRunner(web.Server(answer)), Query(kinds.CLUSTERS)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        async with connect_fleet(
            Settings(fleet=True, kubernetes=f"http://127.0.0.1:{port}"), {}
        ) as context:
            for clients in (context.management, context.management_clients()):
                deep, plain = json.loads(await clients.api.list(query))["items"]
                assert (deep["spec"]["after"], plain) == (TRICKY, json.loads(objects[1]))
            async with aclosing(context.watches.changes(query, "1")) as changes:
                async for change in changes:
                    if change and change.header.metadata.name == "plain":
                        break
    finally:
        done.set()
        await runner.cleanup()
