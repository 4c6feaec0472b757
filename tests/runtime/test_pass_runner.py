import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from random import Random

import pytest

from controller.model.events.lifecycle import Scope
from controller.model.settings import Settings
from controller.observing.observer import Observer
from controller.planning import plan
from controller.runtime import pass_runner
from controller.runtime.schedule import Schedule
from controller.state.view import View
from tests.planning.disruption.consolidation.fleets import overpriced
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


@pytest.mark.parametrize("pod_waits", [False, True])
async def test_a_search_gives_way_to_a_pending_pod_and_stays_due(pod_waits):
    fleet = overpriced().settle()
    schedule = Schedule(fleet.state, fleet.settings.scan_interval)
    schedule.search.call_for(START - timedelta(hours=1))
    runner = pass_runner.PassRunner(fleet.state, fleet.settings, schedule, lambda: pod_waits)
    assert bool(await runner.run(Scope.SEARCH, START)) != pod_waits
    assert schedule.due(START) is (Scope.SEARCH if pod_waits else None)


async def test_an_error_in_a_search_sets_nothing_aside(monkeypatch, caplog):
    monkeypatch.setattr(plan, "consolidate", None)
    fleet = overpriced().settle()
    schedule = Schedule(fleet.state, fleet.settings.scan_interval)
    runner = pass_runner.PassRunner(fleet.state, fleet.settings, schedule)
    assert await runner.run(Scope.SEARCH, START) == []
    assert "search for cheaper nodes failed" in caplog.text


@pytest.mark.virtual_time
async def test_the_observer_tells_of_a_pending_pod_until_it_has_handed_it_over(world):
    observer = Observer(world.workload, world.management, Settings(), Random(0))
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(observer.run())
        assert not observer.has_demand()
        await world.add_pod("waiting")
        await world.until(observer.has_demand)
        observer.changes(View())
        assert not observer.has_demand()
        watching.cancel()
