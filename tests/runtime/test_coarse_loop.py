import asyncio
from contextlib import closing

import pytest

from controller.kube.waiting import sleep_at_least
from controller.runtime.coarse_loop import CoarseLoop


@pytest.mark.parametrize(("delay", "when"), [(0.05, 100.75), (1, 101.7), (2, 102), (10, 110)])
def test_long_timers_are_brought_forward_to_a_tick(monkeypatch, delay, when):
    with closing(CoarseLoop()) as loop:
        monkeypatch.setattr(loop, "time", lambda: 100.7)
        assert loop.call_later(delay, print).when() == pytest.approx(when)


def test_a_wait_that_is_a_minimum_is_made_up(monkeypatch):
    now = [100.7]

    async def sleep(seconds):
        now[0] = asyncio.get_running_loop().call_later(seconds, bool).when()

    monkeypatch.setattr(CoarseLoop, "time", lambda loop: now[0])
    monkeypatch.setattr(asyncio, "sleep", sleep)
    with asyncio.Runner(loop_factory=CoarseLoop) as runner:
        runner.run(sleep_at_least(2))
    assert now == [pytest.approx(102.7)]
