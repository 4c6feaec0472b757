import asyncio
from datetime import timedelta

import pytest

from controller.simulation.virtual_time import EPOCH, Deadlock, VirtualClock, run_in_virtual_time


@pytest.mark.virtual_time
async def test_a_year_passes_at_once_and_exactly():
    await asyncio.sleep(timedelta(days=365).total_seconds())
    await asyncio.sleep(0.001)

    assert VirtualClock().now() == EPOCH + timedelta(days=365, milliseconds=1)


@pytest.mark.virtual_time
async def test_a_jump_moves_wall_time_and_no_timer():
    clock = VirtualClock()
    timer = asyncio.create_task(asyncio.sleep(10))

    clock.jump(timedelta(hours=-1))
    await timer

    assert (clock.monotonic(), clock.now()) == (10, EPOCH + timedelta(hours=-1, seconds=10))


@pytest.mark.virtual_time
async def test_work_for_a_thread_takes_no_time_and_keeps_its_errors():
    async with asyncio.timeout(1):
        assert await asyncio.to_thread(int, "7") == 7
        with pytest.raises(ValueError, match="seven"):
            await asyncio.to_thread(int, "seven")


def test_waiting_for_what_cannot_happen_is_an_error():
    with pytest.raises(Deadlock):
        run_in_virtual_time(asyncio.Event().wait())
