import asyncio

import pytest

from controller.fleet.startup_throttle import MAX_WAIT_SECONDS, StartupThrottle

pytestmark = pytest.mark.virtual_time


async def hog(seconds):
    """Blocks the event loop for a tenth of a second in each of its rounds."""
    loop = asyncio.get_running_loop()
    for _ in range(seconds * 10):
        loop._now += 0.1
        await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("busy_seconds", "starts", "seconds"), [(0, 10, 0.6), (2, 1, 2), (60, 1, MAX_WAIT_SECONDS)]
)
async def test_a_start_waits_for_a_calm_loop_but_not_for_ever(busy_seconds, starts, seconds):
    throttle, hogging = StartupThrottle(), asyncio.create_task(hog(busy_seconds))

    await asyncio.gather(*(throttle.wait() for _ in range(starts)))

    assert seconds - 0.01 <= asyncio.get_running_loop().time() <= seconds + 1
    hogging.cancel()
