import asyncio

import pytest

from controller.kube.rate_limit import RateLimit

pytestmark = pytest.mark.virtual_time


async def times_of_actions(limit):
    loop = asyncio.get_running_loop()
    began, times = loop.time(), []
    for pause, requests in [(3, 10), (0.5, 30), (10, 1), (0.1, 12)]:
        await asyncio.sleep(pause)
        for _ in range(requests):
            await limit.wait()
            times.append(loop.time() - began)
    return times


async def test_a_flood_of_spare_requests_delays_no_other_and_keeps_to_the_rate():
    alone = await times_of_actions(RateLimit(5, 10))
    limit, spare = RateLimit(5, 10), []

    async def flood():
        while True:
            spare.append(await limit.wait_for_spare())

    flooding = asyncio.create_task(flood())
    assert await times_of_actions(limit) == pytest.approx(alone)
    flooding.cancel()
    assert 50 <= len(spare) <= 5 * alone[-1] + 11 - len(alone)
