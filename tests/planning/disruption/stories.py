"""What the scenario tests share. They shorten the timers, since virtual minutes still cost time."""

from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_down import NodeKept
from tests.planning.disruption.sketch import innermost

BRISK = {"scale_down_unneeded_time": "1m", "scale_down_delay_after_add": "1m"}


def victims(autoscaler):
    intents = autoscaler.events(RemovalDecided)
    return [victim.machine.partition("/")[2] for intent in intents for victim in intent.victims]


def why_kept(autoscaler, node):
    """The last reason logged."""
    return innermost([each for each in autoscaler.events(NodeKept) if each.node == node][-1].reason)


def minutes_until(autoscaler, kind):
    """From the first event of the log."""
    first = next(entry for entry in autoscaler.entries if isinstance(entry.event, kind))
    return (first.time - autoscaler.entries[0].time).total_seconds() / 60


async def until_machines(world, group, names):
    async def present():
        return sorted(await world.machine_names(group))

    await world.until(present, equals=sorted(names), within=3600)
