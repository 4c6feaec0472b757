from datetime import timedelta

import pytest

from controller.acting.removal.pacing import Pacing
from controller.acting.removal.work import NotYet
from controller.kube.api import Conflict

pytestmark = pytest.mark.virtual_time


async def seconds_for(rests, obstacle):
    pacing = Pacing(timedelta(minutes=2))
    for _ in range(rests):
        await pacing.rest(obstacle)
    return pacing.waited.total_seconds()


async def test_a_conflict_on_each_machine_of_a_batch_costs_little_time():
    assert await seconds_for(10, Conflict(409, "changed")) < 2


@pytest.mark.parametrize("obstacle", [NotYet("the manager"), Conflict(409, "changed")])
async def test_a_long_wait_asks_seldom(obstacle):
    assert await seconds_for(200, obstacle) > 120
