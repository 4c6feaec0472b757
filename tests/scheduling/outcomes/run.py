"""Takes many islands through the same acts at once, under one `capstan run`.

Pods come and go while Capstan is stopped, so that no outcome hangs on how much of a wave it saw.
"""

import asyncio
from itertools import count

from controller.kube.resources import PODS, PRIORITY_CLASSES, STORAGE_CLASSES
from controller.simulation.documents import condition_of, is_deleting, is_true, name_of
from tests.scheduling.outcomes import oracle
from tests.scheduling.outcomes.design import PRIORITIES
from tests.scheduling.outcomes.island import ISLAND, PACE, SLOW, is_untainted
from tests.testbed.waiting import eventually

# Timers are shortened, and limits that the islands would share are lifted.
SETTINGS = {
    "leader_elect": "false",
    "scan_interval": "500ms",
    "scale_down_unneeded_time": "1s",
    "scale_down_delay_after_add": "0s",
    "node_delete_delay_after_taint": "200ms",
    "max_scale_down_parallelism": 1000,
    "max_drain_parallelism": 1000,
    "max_bulk_soft_taint_count": 1000,
    "kube_client_qps": 1000,
}
STUCK_SECONDS = 50
"""Cluster API retries an eviction that a budget refused after 20 s."""
MOST_BEATS = 60
CANARY = "canary"


class Run:
    def __init__(self, cluster, witness, start_capstan):
        self._cluster = cluster
        self._witness = witness
        self._start_capstan = start_capstan
        self._process = None
        self._beats = count()

    @property
    def _sound(self):
        return [island for island in self._witness.islands.values() if not island.faults]

    async def play(self):
        await self._build()
        for wave in (1, 2):
            await self._grow(wave)
        await self._try_fresh_nodes()
        self._witness.release()
        await self._rest()
        await self._try_fresh_nodes()
        await self._shrink()

    async def _build(self):
        cluster = self._cluster
        for name, value in PRIORITIES.items():
            await cluster.create(PRIORITY_CLASSES, name, value=value)
        slow = {"provisioner": "disk.csi.example", "volumeBindingMode": "WaitForFirstConsumer"}
        await cluster.create(STORAGE_CLASSES, SLOW, **slow)
        await cluster.add_group(CANARY, maximum=1000, labels={ISLAND: CANARY}, **PACE)
        await asyncio.gather(*(island.build() for island in self._sound))
        await self._until_scheduler_has_seen(wave=0)

    async def _grow(self, wave):
        await self._stop()
        await asyncio.gather(*(island.arrive(wave) for island in self._sound))
        await self._until_scheduler_has_seen(wave)
        before = {island: island.machines() for island in self._sound}
        self._process = self._start_capstan(**SETTINGS, scale_down_enabled="false")
        await self._rest()
        for island in self._sound:
            new = island.machines().items() - before[island].items()
            island.bought.update(group.name for _, group in new)
            island.faults += oracle.of_purchases(island, before[island])

    async def _try_fresh_nodes(self):
        """The scheduler itself shows whether a pod that is left waiting could have run."""
        waiting = {
            island: [name_of(pod) for pod in island.waiting()]
            for island in self._sound
            # Those of the others may rightly wait for the room that is being freed.
            if island.waiting() and not island.has_terminating_pods()
        }
        added = {island: await island.add_trial_nodes() for island in waiting}
        if any(added.values()):
            await self._rest()
        for island, nodes in added.items():
            island.faults += oracle.of_trial(island, waiting[island])
            await island.remove_nodes(nodes)

    async def _shrink(self):
        await self._stop()
        await asyncio.gather(*(island.depart() for island in self._sound))
        await self._until_scheduler_has_seen(wave=3)
        before = {
            island: (island.machines(), [*map(island.workload_of, island.waiting())])
            for island in self._sound
        }
        self._witness.is_shrinking = True
        self._process = self._start_capstan(**SETTINGS, scale_down_enabled="true")
        await self._rest()
        for island in self._sound:
            island.faults += oracle.of_shrinking(island, *before[island])

    async def _stop(self):
        """The canary's nodes go meanwhile, since every Machine makes every removal slower."""
        if self._process:
            await self._process.terminate()
        for pod in self._witness.pods_of(CANARY):
            await self._witness.pods.delete(pod, grace_seconds=0)
        await self._cluster.scale_group(CANARY, 0)
        await eventually(lambda: not self._witness.nodes_of(CANARY), "the canary's nodes to go")

    async def _until_scheduler_has_seen(self, wave):
        def is_judged(island, workload):
            pods = island.pods(workload)
            is_there = (workload.on or workload.wave <= wave) and not (workload.leaves and wave > 2)
            is_whole = workload.bare or len(pods) == (workload.replicas if is_there else 0)
            return is_whole and all(
                island.node_of(pod) or condition_of(pod, "PodScheduled") for pod in pods
            )

        def all_are_judged():
            return all(
                all(is_judged(island, each) for each in island.design.workloads)
                and not (wave > 2 and island.has_terminating_pods())
                for island in self._sound
            )

        await eventually(all_are_judged)
        # It is the least important of all, so the scheduler has retried the others by then.
        last = await self._add_canary("nowhere", priority_class="expendable")
        await eventually(lambda: condition_of(last(), "PodScheduled"), "the scheduler")
        await eventually(all_are_judged)

    async def _rest(self):
        """Until nothing has changed in the time that Capstan took to serve the canary."""
        clock = self._cluster.clock
        changed = dict.fromkeys(self._sound, clock.monotonic())
        for _ in range(MOST_BEATS):
            logged = {island: len(island.diary) for island in self._sound}
            await self._beat()
            restless = [each for each in self._sound if len(each.diary) > logged[each]]
            changed |= dict.fromkeys(restless, clock.monotonic())
            for island in self._sound:
                if island not in restless and (work := self._unfinished(island)):
                    if clock.monotonic() - changed[island] > STUCK_SECONDS:
                        island.faults.append(work)
                    else:
                        restless.append(island)
            if not restless:
                return
        for island in restless:
            island.faults.append("never rests")

    def _unfinished(self, island):
        for machine in self._witness.machines_of(island.name):
            node = self._witness.nodes.get(("", name_of(machine)))
            if is_deleting(machine):
                return f"drain never ends: {name_of(machine)}"
            if not (node and is_untainted(node)):
                return f"stuck: {name_of(machine)} has no node, or keeps a taint"
        return None

    async def _beat(self):
        """A node is bought for a pod and, once scale-down is on, removed after it."""
        canary = await self._add_canary(CANARY, cpu="3")
        await self._process.until(lambda: is_true(canary(), "Ready"), "the canary to run")
        if self._witness.is_shrinking:
            await self._cluster.delete(PODS, name_of(canary()))
            await self._process.until(lambda: not self._witness.nodes_of(CANARY), "its node to go")

    async def _add_canary(self, island, **options):
        """Returns a function that gives the pod as it is then."""
        name, own = f"{CANARY}-{next(self._beats)}", {ISLAND: CANARY}
        await self._cluster.add_pod(name, labels=own, node_selector={ISLAND: island}, **options)
        return lambda: self._witness.pods.get((self._cluster.namespace, name)) or {}
