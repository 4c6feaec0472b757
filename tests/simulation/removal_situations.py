"""Frozen situations in which one Machine of a group of four is to go, and what came of trying.

    trial = await prepare(cluster, SITUATIONS["steady"])
    await some_way_to_remove(cluster, trial.victim)
    await asyncio.sleep(600)
    assert await trial.outcome() == Outcome()

They work on any `Scenario`, except `overloaded`, which needs the embedded cluster.
"""

import math
from dataclasses import dataclass

from controller.simulation.documents import annotations_of, is_deleting, name_of
from controller.simulation.kinds import MACHINES
from controller.simulation.provider import BootFault
from tests.simulator.cluster_api.names import UPDATE_IN_PROGRESS

GROUP = "workers"


@dataclass(frozen=True)
class Outcome:
    """The default is a clean removal. A Machine has gone as soon as it is being deleted."""

    victim_gone: bool = True
    others_gone: int = 0
    created: int = 0
    updates_started: tuple[str, ...] = ()
    """"victim" or "other", for each Machine that began to update in place."""


@dataclass(frozen=True)
class Trial:
    cluster: object
    victim: str
    before: dict

    async def outcome(self):
        after = await _snapshot(self.cluster)
        gone = [n for n, was in self.before.items() if was != "gone" == after.get(n, "gone")]
        updating = [n for n, now in after.items() if now == "updating" != self.before.get(n)]
        return Outcome(
            victim_gone=self.victim in gone,
            others_gone=len(set(gone) - {self.victim}),
            created=len(after.keys() - self.before.keys()),
            updates_started=tuple("victim" if n == self.victim else "other" for n in updating),
        )


async def prepare(cluster, situation, **group_options):
    """`group_options` go to `add_group`."""
    victim = await situation(cluster, group_options)
    return Trial(cluster, victim, await _snapshot(cluster))


async def _snapshot(cluster):
    def state(machine):
        if is_deleting(machine):
            return "gone"
        return "updating" if UPDATE_IN_PROGRESS in annotations_of(machine) else "present"

    return {name_of(machine): state(machine) for machine in await cluster.machines(GROUP)}


async def _group(cluster, options, **more):
    """The names are sorted, and Cluster API left to itself deletes the first."""
    return await cluster.add_group(GROUP, replicas=4, **(options | more))


async def _newcomer(cluster, known):
    async def unknown():
        return [name for name in await cluster.machine_names(GROUP) if name not in known]

    (name,) = await cluster.until(unknown)
    return name


async def _until_reason(cluster, machine, kind, reason):
    async def reasons():
        conditions = (await cluster.get(MACHINES, machine)).get("status", {}).get("conditions", ())
        return [found["reason"] for found in conditions if found["type"] == kind]

    await cluster.until(reasons, equals=[reason])


async def _until_status(cluster, **wanted):
    async def status():
        found = (await cluster.group(GROUP))["status"]
        return {field: found.get(field) for field in wanted}

    await cluster.until(status, equals=wanted)


async def steady(cluster, options):
    return (await _group(cluster, options))[-1]


async def leftover_mark(cluster, options):
    old = await _group(cluster, options)
    await cluster.mark(old[0])
    return old[-1]


async def another_deleting(cluster, options):
    old = await _group(cluster, options)
    await cluster.hook(old[0], "pre-drain")
    await cluster.delete(MACHINES, old[0])
    await _until_status(cluster, replicas=4, availableReplicas=3)
    return old[-1]


async def _stuck_rollout(cluster, options):
    old = await _group(cluster, options)
    await cluster.start_rollout(GROUP, fault=BootFault.NEVER_BOOTS)
    new = await _newcomer(cluster, old)
    await _until_status(cluster, replicas=5)
    return old[-1], new


async def _slow_drain(cluster, options):
    old = await _group(cluster, options)
    await cluster.hook(old[0], "pre-drain")
    await cluster.start_rollout(GROUP)
    new = await _newcomer(cluster, old)
    await _until_reason(cluster, old[0], "Deleting", "WaitingForPreDrainHook")
    await _until_status(cluster, replicas=5, availableReplicas=4)
    return old[-1], new


async def _replace_one(cluster, machine):
    known, sets = await cluster.machine_names(GROUP), len(await cluster.machine_sets(GROUP))
    await cluster.start_rollout(GROUP)

    async def set_count():
        return len(await cluster.machine_sets(GROUP))

    await cluster.until(set_count, equals=sets + 1)
    await cluster.delete(MACHINES, machine)
    new = await _newcomer(cluster, known)
    await _until_status(cluster, replicas=4, availableReplicas=4, upToDateReplicas=1)
    return new


async def _on_delete(cluster, options):
    old = await _group(cluster, options, strategy="OnDelete")
    return old[-1], await _replace_one(cluster, old[0])


async def on_delete_middle_set(cluster, options):
    old, middle = await _on_delete(cluster, options)
    await _replace_one(cluster, old)
    return middle


async def _in_place(cluster, options):
    old = await _group(cluster, options, max_surge=0, max_unavailable=1, in_place_seconds=math.inf)
    await cluster.start_rollout(GROUP)
    await _until_reason(cluster, old[0], "Updating", "InPlaceUpdating")
    await _until_status(cluster, replicas=4, availableReplicas=3)
    return old[-1], old[0]


async def overloaded(cluster, options):
    victim = await steady(cluster, options)
    cluster.cluster_api_connection.lag("Machine", 30)
    return victim


def _choosing(index, rollout):
    async def situation(cluster, options):
        return (await rollout(cluster, options))[index]

    return situation


OLD, NEW = 0, 1

SITUATIONS = {
    "steady": steady,
    "leftover-mark": leftover_mark,
    "another-deleting": another_deleting,
    "stuck-rollout-old": _choosing(OLD, _stuck_rollout),
    "stuck-rollout-new": _choosing(NEW, _stuck_rollout),
    "slow-drain-old": _choosing(OLD, _slow_drain),
    "slow-drain-new": _choosing(NEW, _slow_drain),
    "on-delete-old": _choosing(OLD, _on_delete),
    "on-delete-new": _choosing(NEW, _on_delete),
    "on-delete-middle": on_delete_middle_set,
    "in-place-old": _choosing(OLD, _in_place),
    "in-place-updating": _choosing(NEW, _in_place),
    "overloaded": overloaded,
}


async def mark_and_decrement(cluster, victim):
    await cluster.mark(victim)
    await cluster.scale_group(GROUP, 3)


async def delete_and_decrement(cluster, victim):
    await cluster.delete(MACHINES, victim)
    await cluster.scale_group(GROUP, 3)
