"""Ways of running the controller, for some of the seeds. They too have a random stream each."""

import asyncio
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

from controller.acting.grpc_expander import client
from controller.model.profiles import PodRules, Profile, SchedulerConfig, Scoring
from tests.seeded import faults

PACKING = Profile("default-scheduler", PodRules(scoring=Scoring(curve=((0, 0), (100, 100)))))
GRPC = {"expander": "grpc,cheapest", "grpc_expander_url": "x:1", "grpc_expander_cert": "x"}
SETUPS = {
    "a second replica": {"leader_elect": True},
    "resting watches": {"fleet": True},
    "a gRPC expander": GRPC,
    "a scheduler profile": {"scheduler_config_file": SchedulerConfig((PACKING,))},
}


def with_setups(plan, random):
    setups = tuple(name for name in SETUPS if random.random() < 0.15)
    flags = {flag: value for name in setups for flag, value in SETUPS[name].items()}
    return replace(plan, flags=plan.flags | flags, setups=setups)


@contextmanager
def fickle_expander(random):
    """It chooses at random, fails, or keeps silent."""

    async def answer(context, request):
        await asyncio.sleep(random.choice((0.01, 0.01, 2, 5)))
        if random.random() < 0.2:
            raise OSError("it is gone")
        return {random.choice([option.group for option in request.options])}

    with patch.object(client, "_call", answer):
        yield


async def takeover_with_lagging_watches(world):
    """The replica that takes over has not seen the leader's last writes."""
    successor = next(each for each in world.replicas if each is not world.leader)
    with successor.lagging() as connections:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(faults.lag(world, connections, faults.WATCHED, (3, 15, 55)))
            await world.cue(within=30)
            await faults.orderly_stop(world)
