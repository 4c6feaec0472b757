from datetime import timedelta

import pytest

from controller.acting.retry import NotYet, Retry
from controller.kube.api import Conflict

pytestmark = pytest.mark.virtual_time


async def seconds_for(rests, error):
    retry = Retry(timedelta(minutes=2))
    for _ in range(rests):
        await retry.rest(error)
    return retry.waited.total_seconds()


async def test_a_conflict_on_each_machine_of_a_batch_costs_little_time():
    assert await seconds_for(10, Conflict(409, "changed")) < 2


@pytest.mark.parametrize("error", [NotYet("the manager"), Conflict(409, "changed")])
async def test_a_long_wait_asks_seldom(error):
    assert await seconds_for(200, error) > 120
