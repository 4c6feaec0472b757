import asyncio
import threading

from controller.model.events.lifecycle import Scope
from controller.planning import plan
from controller.runtime import passes
from controller.runtime.schedule import Schedule
from tests.planning.scale_down.sketch import START, Sketch


async def test_the_event_loop_turns_while_a_pass_is_planned(monkeypatch):
    began, turned = threading.Event(), threading.Event()

    def endless(*arguments):
        began.set()
        assert turned.wait(60)
        return plan.plan(*arguments)

    monkeypatch.setattr(passes, "plan", endless)
    sketch = Sketch()
    schedule = Schedule(sketch.state, sketch.settings.scan_interval)
    making = passes.Passes(sketch.state, sketch.settings, schedule).make(Scope.GROWTH, START)
    task = asyncio.create_task(making)
    await asyncio.to_thread(began.wait)
    assert not task.done()
    turned.set()
    assert await task == []
