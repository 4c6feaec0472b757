import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from controller.model.events.lifecycle import Scope
from controller.planning import plan
from controller.runtime import pass_runner
from controller.runtime.schedule import Schedule
from tests.planning.disruption.sketch import START, Sketch


async def test_the_event_loop_turns_while_a_pass_is_planned(monkeypatch):
    began, turned = threading.Event(), threading.Event()

    def endless(*arguments):
        began.set()
        assert turned.wait(60)
        return plan.plan(*arguments)

    monkeypatch.setattr(pass_runner, "plan", endless)
    sketch = Sketch()
    schedule = Schedule(sketch.state, sketch.settings.scan_interval)
    making = pass_runner.PassRunner(sketch.state, sketch.settings, schedule).run(
        Scope.GROWTH, START
    )
    task = asyncio.create_task(making)
    await asyncio.to_thread(began.wait)
    assert not task.done()
    turned.set()
    assert await task == []


async def test_passes_leave_the_threads_that_resolve_names_alone(monkeypatch):
    """In a fleet, passes could take them all, and a Lease would wait for its server's address."""
    resolved = threading.Event()

    def endless(*arguments):
        resolved.wait(5)
        return plan.plan(*arguments)

    monkeypatch.setattr(pass_runner, "plan", endless)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    sketch = Sketch()
    schedule = Schedule(sketch.state, sketch.settings.scan_interval)
    making = pass_runner.PassRunner(sketch.state, sketch.settings, schedule).run(
        Scope.GROWTH, START
    )
    task = asyncio.create_task(making)
    await asyncio.sleep(0)
    await asyncio.to_thread(int)
    assert not task.done()
    resolved.set()
    await task
