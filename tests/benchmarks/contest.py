"""`capstan run` and Cluster Autoscaler in turn, as processes, against the same real API server."""

import asyncio
import json
import os
import random
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from statistics import median

from controller.kube import resources
from controller.kube.api import NotFound, Query, Ref
from controller.simulation import kinds
from tests.benchmarks import manifests as m
from tests.benchmarks.blueprint import NODES_PER_GROUP, giant, team
from tests.benchmarks.everything import BUFFER_FLAGS, FLAGS, GIANT_CORES, GIANTS, Everything
from tests.benchmarks.filling import filled
from tests.benchmarks.measuring import busy_seconds, cpu_seconds, heading, resident_mib, row
from tests.testbed.capstan import Capstan
from tests.testbed.control_plane import items
from tests.testbed.process import Process, free_port

PEER_VARIABLE = "CAPSTAN_BENCH_PEER"
REACTIONS = 5
SETTLING_SECONDS = 66
"""Capstan's start ends with a checkpoint, and with logging why each node stays, 100 a second."""
IDLE_SECONDS = 50
"""Longer than the period of anything that either of them does regularly."""
PATIENCE_SECONDS = 900
QUIET_SHARE = 0.1


@dataclass
class Result:
    start_seconds: float
    restart_seconds: float
    reaction_seconds: float
    resident_mib: float
    peak_mib: float
    idle_percent: float
    others_percent: float
    """What the rest of the machine used meanwhile, apart from etcd and the API server."""


class Arena:
    """No scheduler and no Cluster API run here: a pod is unschedulable when we say so."""

    def __init__(self, plane, api):
        self._plane = plane
        self._api = api
        self._pods = [giant(number, GIANT_CORES) for number in range(REACTIONS + 2)]

    async def reset(self):
        for owner, pod in self._pods:
            for resource, each in ((resources.REPLICA_SETS, owner), (resources.PODS, pod)):
                with suppress(NotFound):
                    await self._api.delete(Ref(resource, team(0), each["metadata"]["name"]))
                await self._api.create(resource, each)
        for group in await items(self._api, kinds.MACHINE_DEPLOYMENTS):
            name = group["metadata"]["name"]
            replicas = {"replicas": 0 if name == GIANTS else NODES_PER_GROUP}
            await self._api.patch(
                Ref(kinds.MACHINE_DEPLOYMENTS, m.NAMESPACE, name), {"spec": replicas}
            )
        for lease in await items(self._api, resources.LEASES, "kube-system"):
            if not (name := lease["metadata"]["name"]).startswith("apiserver-"):
                await self._api.delete(Ref(resources.LEASES, "kube-system", name))
        # Cluster Autoscaler lets a pod that is younger than two seconds wait.
        await asyncio.sleep(3)
        await self._until_quiet()

    async def _until_quiet(self):
        """A server that has just started, or lost a client, is busy for a while."""
        before = 0
        while (used := self._server_seconds()) - before > QUIET_SHARE:
            before = used
            await asyncio.sleep(1)

    def _server_seconds(self):
        return sum(cpu_seconds(process.pid) for process in self._plane.processes.values())

    async def refuse(self, number):
        ref = Ref(resources.PODS, team(0), self._pods[number][1]["metadata"]["name"])
        # Cluster Autoscaler wakes early only for a condition that has just been set.
        now = {"lastTransitionTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        status = {"conditions": [m.UNSCHEDULABLE["conditions"][0] | now]}
        await self._api.patch(ref, {"status": status}, subresource="status")

    async def seconds_to_growth(self, cause) -> float:
        """From the start of `cause` until a watch shows that the giants' group has grown."""
        query = Query(kinds.MACHINE_DEPLOYMENTS)
        listed = json.loads(await self._api.list(query))
        before = {each["metadata"]["name"]: each["spec"]["replicas"] for each in listed["items"]}
        began = None
        async with asyncio.timeout(PATIENCE_SECONDS):
            while True:
                watch = self._api.watch(query, listed["metadata"]["resourceVersion"])
                async with aclosing(watch) as lines:
                    async for line in lines:
                        if began is None:
                            began = time.perf_counter()
                            await cause()
                        elif line and _has_grown(json.loads(line), before):
                            return time.perf_counter() - began

    async def measure(self, launch, *, keeps_state) -> Result:
        await self.reset()
        await self.refuse(0)
        started = []

        async def start():
            started.append(launch())

        try:
            async with asyncio.TaskGroup() as tasks:
                watchdog = tasks.create_task(_fail_on_exit(started))
                start_seconds = await self.seconds_to_growth(start)
                await asyncio.sleep(SETTLING_SECONDS)
                idle, others = await self._idle(started[0].pid)
                reactions = [await self._reaction(number + 1) for number in range(REACTIONS)]
                watchdog.cancel()
            memory = resident_mib(started[0].pid), resident_mib(started[0].pid, peak=True)
            restart_seconds = start_seconds
            if keeps_state:
                await started.pop().terminate()
                await self.refuse(REACTIONS + 1)
                restart_seconds = await self.seconds_to_growth(start)
        finally:
            for process in started:
                process.kill()
        return Result(start_seconds, restart_seconds, median(reactions), *memory, idle, others)

    async def _reaction(self, number):
        # At random, so as not to fall in step with anyone's loop.
        await asyncio.sleep(random.uniform(2, 5))
        return await self.seconds_to_growth(lambda: self.refuse(number))

    async def _idle(self, pid):
        def used():
            own = cpu_seconds(pid)
            return own, busy_seconds() - own - self._server_seconds()

        before = used()
        await asyncio.sleep(IDLE_SECONDS)
        return [100 * (b - a) / IDLE_SECONDS for a, b in zip(before, used(), strict=True)]


async def _fail_on_exit(processes):
    while all(process.running for process in processes):  # noqa: ASYNC110
        await asyncio.sleep(1)
    raise RuntimeError(f"{processes[0].command[0]} has exited:\n{processes[0].output[-4000:]}")


def _has_grown(event, before) -> bool:
    group = event["object"]
    if event["type"] != "MODIFIED" or group["metadata"]["name"] != GIANTS:
        return False
    return group["spec"]["replicas"] > before[group["metadata"]["name"]]


def _peer(path, plane) -> Process:
    flags = [
        "--cloud-provider=clusterapi",
        f"--kubeconfig={plane.kubeconfig}",
        f"--address=127.0.0.1:{free_port()}",
        "--kube-client-qps=5000",
        "--kube-client-burst=5000",
        *BUFFER_FLAGS,
    ]
    return Process([path, *flags], plane.folder / "peer.log")


async def _contest(design, folder):
    """The peer goes first, since consolidation leaves its marks on the cluster."""
    async with filled(design, folder) as plane, plane.connect() as api:
        arena, capstan, peer = Arena(plane, api), Capstan(folder), []
        if path := os.environ.get(PEER_VARIABLE):
            peer.append(await arena.measure(partial(_peer, path, plane), keeps_state=False))
        capstan.lose_log()
        launch = partial(capstan.run, f"--kubeconfig={plane.kubeconfig}", *FLAGS)
        return [await arena.measure(launch, keeps_state=True), *peer]


def run(nodes, folder, sizes):
    heading(f"Against the real API server: {nodes:,} nodes, with prices, a buffer and DRA")
    results = asyncio.run(_contest(Everything(nodes, sizes=sizes), folder / f"plane-{nodes}"))
    row("", "Capstan", *(("peer", "ratio") if results[1:] else ()))
    for what, field in (
        (f"Pod unschedulable to replicas written, median of {REACTIONS}, s", "reaction_seconds"),
        ("Start to first decision, s", "start_seconds"),
        ("Restart to first decision, s", "restart_seconds"),
        ("Resident memory, MiB", "resident_mib"),
        ("Resident memory at its peak, MiB", "peak_mib"),
        ("CPU when nothing changes, % of a core", "idle_percent"),
    ):
        values = [getattr(result, field) for result in results]
        ratio = [f"{values[1] / values[0]:.1f}x" for _ in values[1:]]
        row(what, *(f"{value:,.2f}" for value in values), *ratio)
    row("Other load meanwhile, % of a core", *(f"{r.others_percent:.0f}" for r in results))
