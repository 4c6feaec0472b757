"""Every story by name, and how one is played."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from controller.runtime.journal import Listener
from controller.simulation.cluster import InMemoryCluster
from controller.simulation.process import ControllerProcess
from controller.simulation.stories import day, templates
from controller.simulation.stories.demo import Demo, Story

STORIES: dict[str, Story] = {
    story.__name__.replace("_", "-"): story
    for story in (
        day.day,
        day.one_pod,
        day.stock_out,
        day.reclaimed,
        templates.good_sample,
        templates.cordoned_group,
        templates.critical_daemon_set,
        templates.force_ds,
        templates.from_zero,
        templates.declared,
        templates.learned_shape,
        templates.boot_taint,
        templates.late_gpu,
    )
}


async def play(
    story: Story, store: Path, narrator: Callable[[datetime, str], None], listener: Listener
) -> None:
    """Needs the virtual-time loop."""
    async with InMemoryCluster().run() as world:
        autoscaler = ControllerProcess(world, store)
        autoscaler.subscribe(listener)
        try:
            demo = Demo(world, autoscaler, narrator)
            await story(demo)
            await demo.wait(0.5)
        finally:
            await autoscaler.kill()
