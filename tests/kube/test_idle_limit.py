"""The real API server behind load balancers that cut idle connections."""

import asyncio
import os
from contextlib import AsyncExitStack, aclosing
from random import Random

import pytest

from controller.kube import client, session
from controller.kube.api import Query
from controller.kube.reflector import Changed, list_and_watch
from controller.kube.resources import CONFIG_MAPS, NODES
from tests.kube.connecting import connect
from tests.testbed.proxy import Proxy
from tests.testbed.waiting import PATIENCE_SECONDS

IDLE_SECONDS = 10


@pytest.fixture
def idle_seconds(monkeypatch):
    """Unless CAPSTAN_TEST_FULL_IDLE is set, all times are a quarter of the real ones."""
    if os.environ.get("CAPSTAN_TEST_FULL_IDLE"):
        return IDLE_SECONDS
    monkeypatch.setattr(client, "WATCH_SECONDS", client.WATCH_SECONDS // 4)
    monkeypatch.setattr(session, "IDLE_SECONDS", session.IDLE_SECONDS / 4)
    return IDLE_SECONDS / 4


async def notices_until_a_change(api):
    kinds = []
    async with aclosing(list_and_watch(api, Query(CONFIG_MAPS, "default"), Random(0))) as notices:
        async for notice in notices:
            kinds.append(type(notice).__name__)
            if isinstance(notice, Changed):
                break
    return kinds


async def test_a_quiet_watch_and_an_idle_pool_outlast_the_limit(
    control_plane, real_api, tmp_path, idle_seconds
):
    async with AsyncExitStack() as stack:
        apis, user = [], {"token": control_plane.token}
        for how in ("close", "reset", "drop"):
            proxy = await stack.enter_async_context(Proxy(control_plane.port, idle_seconds, how))
            path = control_plane.certificates.write_kubeconfig(tmp_path / how, proxy.url, user)
            both = await stack.enter_async_context(connect(kubeconfig=str(path), environ={}))
            apis.append(both.workload)
            await asyncio.gather(*(both.workload.list(Query(NODES)) for _ in range(3)))
        following = asyncio.gather(*map(notices_until_a_change, apis))

        await asyncio.sleep(2.2 * idle_seconds)
        await asyncio.gather(
            *(api.create(NODES, {"metadata": {"generateName": "n-"}}) for api in apis * 3)
        )
        await real_api.create(CONFIG_MAPS, {"metadata": {"namespace": "default", "name": "a"}})
        seen = await asyncio.wait_for(following, PATIENCE_SECONDS)
    assert seen == [["ListStarted", "Page", "ListFinished", "Changed"]] * 3
