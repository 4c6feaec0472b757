"""One seed: build a cluster, trouble it in bursts, heal it, and demand that it comes to rest."""

import asyncio
import hashlib
import traceback
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from random import Random
from unittest.mock import patch

from controller.kube.resources import BUDGETS, PRIORITY_CLASSES
from controller.observing import resumption
from controller.runtime.build import build
from controller.simulation import names
from controller.simulation.documents import dig, labels_of, name_of
from controller.simulation.provider import BootFault
from tests.seeded import demands, faults, setups
from tests.seeded.checker.capacity import is_pending
from tests.seeded.checker.history import now
from tests.seeded.checker.rest import unfilled, unrest
from tests.seeded.checker.tolerances import UNNOTICED_LAG
from tests.seeded.design import GPU_DRIVER, URGENT, ZONE, design
from tests.seeded.loop import ProcessLoop
from tests.seeded.meddling import (
    AGAINST_REPLACEMENTS,
    MEDDLING,
    cheapest_group_fails,
    prices_change,
    rollout,
)
from tests.seeded.pricing import add_config_maps, with_prices
from tests.seeded.world import World
from tests.simulator.embedded import embedded_cluster
from tests.simulator.provisioner import add_slow_claim

LONGEST_TROUBLE_SECONDS = 3 * 3600
LONGEST_RECOVERY_SECONDS = 3 * 3600
"""A provision time, a backoff, a rollout and several removals can follow one another."""
QUIET_SECONDS = 900
LOOK_SECONDS = 120


@dataclass
class Result:
    seed: int
    failures: list = field(default_factory=list)
    tally: Counter = field(default_factory=Counter)
    logs: list = field(default_factory=list)
    story: list = field(default_factory=list)
    """Each moment with what happened at it: a fault, a write or an entry of a log."""
    longest_trace_seconds: float = 0

    @property
    def digest(self):
        """Equal for two runs, by any builds, if every fault, write and event was, and its time."""
        story = repr(self.story).replace(build(), "")
        return hashlib.blake2b(story.encode(), digest_size=8).hexdigest()


def run_seed(seed, folder):
    result = Result(seed)
    # In every other seed, a restart resumes its watches as it would in a large cluster.
    large = patch.object(resumption, "WORTH_RESUMING", 2 if seed % 2 else resumption.WORTH_RESUMING)
    try:
        with (
            large,
            setups.fickle_expander(Random(f"expander {seed}")),
            asyncio.Runner(loop_factory=ProcessLoop) as runner,
        ):
            runner.run(_run(result, folder))
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        result.failures.append("".join(traceback.format_exception(error, limit=-8)))
    return result


async def _run(result, folder):
    random = Random(result.seed)
    plan = with_prices(design(random), Random(f"prices {result.seed}"))
    plan = demands.with_demands(plan, Random(f"demands {result.seed}"))
    plan = setups.with_setups(plan, Random(f"setups {result.seed}"))
    result.story.append((0, "design", plan))
    async with AsyncExitStack() as stack:
        cluster = await stack.enter_async_context(
            embedded_cluster(seed=result.seed, **plan.servers)
        )
        await _build(cluster, plan, stack)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        world = World(cluster, plan, random, folder, tasks, result.story)
        stack.callback(_wind_up, world, result)
        await demands.add_objects(world)
        world.start_replica("capstan")
        if "a second replica" in plan.setups:
            world.start_replica("capstan/b")
        await _trouble(world)
        bad_groups = await _leave_one_group_bad(world)
        world.tell("fault", f"all are over; bad groups: {bad_groups}")
        world.checker.replacements.calm_since = now() + UNNOTICED_LAG
        if {*plan.demands} & {"a buffer", "a quota", "headroom"}:
            await _come_to_rest(world, bad_groups, holding=True)
        await demands.let_go(world)
        await _come_to_rest(world, bad_groups)


async def _build(cluster, plan, stack):
    if plan.has_neighbour:
        neighbour = await stack.enter_async_context(cluster.neighbour("next-door"))
        await neighbour.add_group("theirs", replicas=1, node_cpu="16")
        # Only a Machine whose Node we see shows which of the two Clusters is ours.
        fixed = {"replicas": 1, "minimum": None, "maximum": None}
        await cluster.add_group("control", taints=["control-plane:NoSchedule"], **fixed)
    if plan.has_daemon_set:
        await cluster.add_daemon_set("agent", tolerates=[""])
    for name, options in plan.groups.items():
        await cluster.add_group(name, wait=False, **options)
    for name in plan.health_checked:
        await cluster.add_health_check(name)
    for name, zone in plan.volumes.items():
        if zone:
            await cluster.add_volume(name, topology={ZONE: zone})
        else:
            await add_slow_claim(cluster, name, 90)
    await add_config_maps(cluster, plan)
    await cluster.create(PRIORITY_CLASSES, URGENT, value=100)
    if any("gpu_driver" in options for options in plan.groups.values()):
        await cluster.add_device_class(GPU_DRIVER)
    for name, options in plan.workloads.items():
        await cluster.add_workload(name, replicas=0, **options)
    for name in plan.budgeted:
        await cluster.add_budget(name, max_unavailable=1)


async def _trouble(world):
    """Each seed has a few kinds of trouble only, so that they recur and meet one another."""
    random = world.random
    kinds = [
        *random.sample(faults.FAULTS, random.randint(1, 6)),
        *random.sample(MEDDLING, random.randint(2, 5)),
    ]
    if world.design.consolidates:
        kinds += random.sample(AGAINST_REPLACEMENTS, 2)
    async with asyncio.timeout(LONGEST_TROUBLE_SECONDS), asyncio.TaskGroup() as troubles:
        if random.random() < 0.3:
            troubles.create_task(_strike(world, faults.checkpoint, patience=900))
        if world.design.is_scraped:
            troubles.create_task(_strike(world, faults.scrape, patience=900))
        if world.design.consolidates:
            await _invite_replacement(world, troubles, kinds)
        for burst in range(random.choice((2, 2, 2, 2, 3, 4)) - world.design.consolidates):
            upward = (burst % 2 == 0) == (random.random() < 0.9)
            await world.shift_demand(upward=upward)
            if upward and random.random() < 0.4:
                troubles.create_task(_second_wave(world))
            if random.random() < (0.1 if upward else 0.3):
                troubles.create_task(_strike(world, rollout, patience=0))
            if world.prices and random.random() < 0.4:
                troubles.create_task(_strike(world, prices_change, patience=300))
            for kind in filter(None, map(demands.STIRRINGS.get, world.design.demands)):
                troubles.create_task(_strike(world, kind, patience=120))
            if "a second replica" in world.design.setups:
                troubles.create_task(_strike(world, setups.takeover_with_lagging_watches, 120))
            for kind in random.choices(kinds, k=random.randint(1, 4) + 2 * (not upward)):
                troubles.create_task(_strike(world, kind, patience=900))
            await asyncio.sleep(random.choice((30, 300, 300, 600, 1200)))


async def _invite_replacement(world, troubles, kinds):
    """In place of one burst: pods fill the nodes that there are, and demand then stands still."""
    random = world.random
    await asyncio.sleep(world.design.groups["a"]["boot_seconds"] + 30)
    await world.shift_demand(upward=True)
    if random.random() < 0.25:
        troubles.create_task(_strike(world, cheapest_group_fails, patience=0))
    for kind in random.choices(kinds, k=random.randint(1, 3)):
        troubles.create_task(_strike(world, kind, patience=900))
    await asyncio.sleep(random.choice((300, 600, 900)))


async def _second_wave(world):
    """While the nodes for the first are on their way, which is when one could be bought twice."""
    await asyncio.sleep(world.random.choice((0.5, 5, 15, 50)))
    await world.shift_demand(upward=True, by=1)


async def _strike(world, kind, patience):
    random = world.random
    if random.random() < 0.75:
        await world.cue(within=patience)
    else:
        await asyncio.sleep(random.choice((0, random.uniform(0, patience / 3))))
    name = kind.__name__.replace("_", " ")
    world.tell("fault", f"{name} begins")
    if await kind(world) is not False:
        world.tally[f"{name}s" if kind in faults.CHORES else f"fault: {name}"] += 1
    world.tell("fault", f"{name} is over")


async def _lift_hopeless_budgets(world):
    """With pods that no group has room for, a budget holds up a rollout for good, and rightly."""
    history = world.checker.history
    waiting = {labels_of(pod)["app"] for pod in history.all("Pod") if is_pending(pod)}
    for name in sorted(waiting.intersection(map(name_of, history.all("PodDisruptionBudget")))):
        await world.cluster.delete(BUDGETS, name)


async def _leave_one_group_bad(world):
    if len(world.design.groups) < 2 or world.random.random() > 0.2:
        return []
    group = world.any_group()
    if world.random.random() < 0.5:
        await world.cluster.break_group(group, BootFault.OUT_OF_STOCK)
    else:
        for connection in world.everyones_connections:
            connection.refuse(403, verb="patch", name=group)
        world.checker.traces.forbidden.add(group)
    await world.shift_demand(upward=True)
    world.tally["runs that end with a bad group"] += 1
    return [group]


async def _come_to_rest(world, bad_groups, *, holding=False):
    """While room is held or growth is, nodes may idle and pods wait, but none may come and go."""
    checker, healed_at = world.checker, now()
    stirred = [healed_at]

    def notice(write):
        document = write.after or write.before
        group = labels_of(document).get(names.GROUP) or write.ref.name
        resized = dig(write.before, "spec.replicas") != dig(write.after, "spec.replicas")
        if (resized or write.ref.resource.kind == "Machine") and group not in bad_groups:
            stirred[0] = now()

    world.cluster.management_server.subscribe(notice)
    while not checker.violations:
        await asyncio.sleep(LOOK_SECONDS)
        checker.report(6, checker.traces.overdue())
        settings = world.leader.autoscaler.settings
        judge = unfilled if holding else unrest
        left = [*judge(checker.history, settings, bad_groups, checker.traces.forbidden)]
        left += checker.replacements.not_undone()
        if not left and now() - stirred[0] >= QUIET_SECONDS:
            return
        if now() - stirred[0] >= QUIET_SECONDS:
            await _lift_hopeless_budgets(world)
        if now() - healed_at > LONGEST_RECOVERY_SECONDS:
            checker.report(9, left or ["Machines still come and go"])


def _wind_up(world, result):
    for supervisor in world.supervisors:
        supervisor.cancel()
    result.failures += map(str, world.checker.violations)
    result.tally = world.tally + Counter({"virtual hours": now() / 3600})
    result.tally.update(f"runs with {trait}" for trait in world.design.traits())
    result.longest_trace_seconds = world.checker.traces.longest_seconds
    for replica in world.replicas:
        result.logs += replica.logs
