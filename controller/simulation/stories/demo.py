"""What a story works with: the cluster, the controller, and a way to narrate."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from controller.simulation.cluster import InMemoryCluster
from controller.simulation.process import ControllerProcess
from controller.simulation.virtual_time import EPOCH


@dataclass(frozen=True, slots=True)
class Demo:
    world: InMemoryCluster
    autoscaler: ControllerProcess
    narrator: Callable[[datetime, str], None]

    def say(self, text: str) -> None:
        self.narrator(self.world.clock.now(), text)

    async def wait(self, minutes: float) -> None:
        await self.autoscaler.run_for(timedelta(minutes=minutes))

    async def wait_until(self, hour: int, minute: int = 0) -> None:
        """A story starts at midnight."""
        moment = EPOCH + timedelta(hours=hour, minutes=minute)
        await self.autoscaler.run_for(moment - self.world.clock.now())

    async def until_empty(self, group: str) -> None:
        await self.world.until_nodes(group, 0, within=timedelta(hours=1))


Story = Callable[[Demo], Awaitable[None]]
"""The first line of its docstring is its summary."""
