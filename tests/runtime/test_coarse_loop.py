from contextlib import closing

import pytest

from controller.runtime.coarse_loop import CoarseLoop


@pytest.mark.parametrize(("delay", "when"), [(0.05, 100.75), (1, 101.7), (2, 102), (10, 110)])
def test_long_timers_are_brought_forward_to_a_tick(monkeypatch, delay, when):
    with closing(CoarseLoop()) as loop:
        monkeypatch.setattr(loop, "time", lambda: 100.7)
        assert loop.call_later(delay, print).when() == pytest.approx(when)
