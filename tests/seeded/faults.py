"""What can go wrong for the controller's process, its volume, its clock and its connections.

A fault undoes itself before it returns. One that finds nothing to strike returns False.
"""

import asyncio
from contextlib import ExitStack, nullcontext, suppress
from datetime import timedelta

from store.errors import StoreError
from tests.seeded.checker.history import now

WATCHED = ("Machine", "Machine", "MachineSet", "MachineDeployment", "Node", "Pod", "Cluster")


async def crash(world):
    process = world.leader.process
    process.crash_after(int(world.random.expovariate(1 / 12)))
    await asyncio.wait(list(process.tasks) or [asyncio.create_task(asyncio.sleep(0))])


async def crash_loop(world):
    for _ in range(world.random.randint(2, 5)):
        await crash(world)
        await world.cue(within=300)


async def orderly_stop(world):
    """As Kubernetes does it: SIGTERM, and SIGKILL after the grace period."""
    process = world.leader.process
    world.leader.autoscaler.stop.set()
    await asyncio.sleep(30)
    process.crash()


async def lost_log(world):
    world.leader.lose_log()
    await crash(world)


async def restored_log(world):
    replica = world.leader
    replica.back_up()
    await asyncio.sleep(world.random.choice((0, 0, 60, 600)))
    await world.cue(within=600)
    is_restored = replica.restore_log()
    replica.process.crash()
    return is_restored


async def full_disk(world):
    volume = world.leader.volume
    volume.is_full = True
    await world.lasting()
    volume.is_full = False


async def lost_replies(world):
    times = world.random.randint(1, 6)
    faults = [connection.lose_reply(times=times) for connection in world.leader.connections]
    await _hold(world, faults)
    return any(fault.hits for fault in faults)


async def conflicts_409(world):
    return await _refuse(world, 409, "write")


async def throttling_429(world):
    return await _refuse(world, 429, "", retry_after_seconds=world.random.choice((None, 1, 20)))


async def server_errors_5xx(world):
    return await _refuse(world, world.random.choice((500, 503, 504)), "")


async def _refuse(world, status, verb, **options):
    random = world.random
    verb = verb or random.choice(("", "write", "get", "list"))
    kind = random.choice(("", "", "Machine", "MachineDeployment", "MachineSet", "Node"))
    times = random.choice((1, 3, 10, None))
    faults = [
        connection.refuse(status, verb=verb, kind=kind, times=times, **options)
        for connection in world.leader.connections
    ]
    # A few refusals are no excuse for a trace that stays.
    with nullcontext() if times else world.checker.traces.impairment():
        await _hold(world, faults)
    return any(fault.hits for fault in faults)


async def _hold(world, faults):
    await world.lasting()
    for fault in faults:
        fault.lift()


async def expired_watches_410(world):
    with world.leader.lagging() as connections:
        for connection in connections:
            connection.silence()
        await asyncio.sleep(world.random.choice((0.1, 3, 30)))
        for server in (world.cluster.management_server, world.cluster.workload_server):
            server.compact()
        for connection in connections:
            connection.cut_watches()
            connection.lag("", 0)


async def lagging_watches(world):
    with world.leader.lagging() as connections:
        await lag(world, connections, WATCHED, (0.5, 3, 15, 55))


async def silent_watch(world):
    with world.leader.lagging() as connections:
        await lag(world, connections, WATCHED, (float("inf"),))


async def proxy_cuts_idle_connections(world):
    """It excuses nothing: the checker goes on expecting a view that is seconds old."""
    random, connections = world.random, world.leader.connections
    limit, how = random.choice((10, 35, 35, 60)), random.choice(("close", "reset", "drop"))
    has_bookmarks = random.random() < 0.7
    for connection in connections:
        connection.cut_idle(limit, how, bookmarks=has_bookmarks)
    await asyncio.sleep(limit * random.uniform(2, 5))
    for connection in connections:
        connection.cut_idle(None)


async def lagging_cluster_api(world):
    kinds, choices = ("Machine", "MachineSet", "MachineDeployment"), (2, 10, 30)
    lags = world.checker.history.cluster_api_lags
    lags.append(max(choices))
    await lag(world, [world.cluster.cluster_api_connection], kinds, choices)
    lags.pop()


async def lag(world, connections, kinds, choices):
    random = world.random
    lags = {kind: random.choice(choices) for kind in random.choices(kinds, k=random.randint(1, 2))}
    for connection in connections:
        for kind, seconds in lags.items():
            connection.lag(kind, seconds)
    await world.lasting(at_least=30)
    for connection in connections:
        for kind in lags:
            connection.lag(kind, 0)


async def management_away(world):
    await _disconnect(world, [replica.autoscaler.management for replica in world.replicas])


async def workload_away(world):
    await _disconnect(world, [replica.autoscaler.workload for replica in world.replicas])


async def cluster_api_away(world):
    connection = world.cluster.cluster_api_connection
    connection.disconnect()
    await world.lasting()
    connection.reconnect()


async def _disconnect(world, connections):
    with world.checker.traces.impairment():
        for connection in connections:
            connection.disconnect()
        await world.lasting()
        for connection in connections:
            connection.reconnect()


async def clock_jump_forward(world):
    await _jump(world, 1)


async def clock_jump_back(world):
    await _jump(world, -1)


async def _jump(world, sign):
    clock = world.leader.clock
    by = sign * timedelta(seconds=world.random.choice((45, 600, 3600, 86_400)))
    clock.jump(by)
    await world.lasting()
    clock.jump(-by)


async def frozen_process(world):
    """With a Lease, a standby takes over meanwhile, and the sleeper wakes as a deposed leader."""
    replica, start = world.leader, now()
    world.start_standby()
    with ExitStack() as stack:
        stack.enter_context(world.checker.traces.impairment())
        stack.enter_context(replica.process.frozen())
        await world.lasting()
        earlier = replica.testimony.frozen
        replica.testimony.frozen = (earlier[0] if earlier[1] > start - 300 else start, now())


async def deposed_leader(world):
    """It neither renews its Lease nor notices, so only the check before each write stops it."""
    if not world.start_standby():
        return False
    replica = world.leader
    with world.checker.traces.impairment(), replica.process.frozen(_keeps_the_lease):
        await world.lasting(at_least=200)
        return world.leader is not replica


def _keeps_the_lease(task):
    return task.get_coro().__qualname__ == "Lease.keep"


async def checkpoint(world):
    """No fault, but without it no log would be long enough to have one."""
    replica = world.leader
    if journal := replica.autoscaler.journal:
        with suppress(StoreError):
            task = replica.process.context.run(asyncio.create_task, journal.checkpoint())
            await asyncio.wait([task])
            return not task.cancelled() and task.result()
    return False


async def scrape(world):
    """No fault either. The gauges are computed from whatever state this moment finds."""
    world.leader.autoscaler.meters.scrape()


CHORES = (checkpoint, scrape)
FAULTS = (
    crash,
    crash_loop,
    orderly_stop,
    lost_log,
    restored_log,
    full_disk,
    lost_replies,
    conflicts_409,
    expired_watches_410,
    throttling_429,
    server_errors_5xx,
    lagging_watches,
    silent_watch,
    proxy_cuts_idle_connections,
    lagging_cluster_api,
    management_away,
    workload_away,
    cluster_api_away,
    clock_jump_forward,
    clock_jump_back,
    frozen_process,
    deposed_leader,
)
