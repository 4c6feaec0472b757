"""`capstan run` as a process on one core, with its log on disk, against the stand-in server."""

import asyncio
import operator
import os
import sqlite3
import time
from contextlib import asynccontextmanager, closing
from itertools import count, islice
from statistics import median
from typing import NamedTuple

import aiohttp

from controller.kube import resources
from controller.runtime.records import to_entry
from controller.state.state import State
from store.query import LogQuery
from store.reader import LogReader
from store.sqlite import file_bytes
from tests.benchmarks import blueprint
from tests.benchmarks import manifests as m
from tests.benchmarks.blueprint import Blueprint
from tests.benchmarks.measuring import MIB, Stopwatch, cpu_seconds, heading, resident_mib, row
from tests.benchmarks.stand_in import StandIn, event_line
from tests.testbed.capstan import Capstan
from tests.testbed.process import free_port

CHANGES_PER_SECOND = 2000
TICK_SECONDS = 0.02
PATIENCE_SECONDS = 600


class Rig:
    def __init__(self, server, kubeconfig, folder):
        self.server = server
        self.capstan = Capstan(folder)
        self._kubeconfig = kubeconfig
        self._giants = count()
        self.growing = "machinedeployments"

    async def start(self, *flags, waiting=None) -> tuple[float, float]:
        """Seconds on the clock, and on the processor, until a waiting pod has got its node."""
        began = time.perf_counter()
        self._add(waiting)
        self.launch(*flags)
        return await self._growth() - began, cpu_seconds(self.process.pid)

    def launch(self, *flags):
        self._port = free_port()
        self.process = self.capstan.run(f"--kubeconfig={self._kubeconfig}", *flags, port=self._port)
        os.sched_setaffinity(self.process.pid, {max(os.sched_getaffinity(0))})

    async def reaction(self, waiting=None) -> float:
        began = time.perf_counter()
        self._add(waiting)
        return await self._growth() - began

    async def until_idle(self):
        while True:
            before = cpu_seconds(self.process.pid)
            await asyncio.sleep(0.5)
            if cpu_seconds(self.process.pid) - before < 0.02:
                return

    async def time_answers(self, waits: list[float]):
        """The health check shares its event loop with everything else, the Lease included."""
        async with aiohttp.ClientSession(f"http://127.0.0.1:{self._port}") as session:
            while True:
                with Stopwatch() as watch:
                    async with session.get("/health-check") as answer:
                        await answer.read()
                waits.append(watch.wall)
                await asyncio.sleep(0.1)

    async def metric(self, ending) -> float:
        async with aiohttp.request("GET", f"http://127.0.0.1:{self._port}/metrics") as answer:
            samples = (line.rpartition(" ") for line in (await answer.text()).splitlines())
        return sum(float(value) for name, _, value in samples if name.endswith(ending))

    def _add(self, objects):
        for resource, document in objects or self._giant():
            self.server.put(resource, document)

    def _giant(self):
        owner, pod = blueprint.giant(next(self._giants))
        yield resources.REPLICA_SETS, owner
        yield resources.PODS, pod | {"status": m.UNSCHEDULABLE}

    async def _growth(self) -> float:
        writes = self.server.writes[self.growing]
        known = len(writes)
        await self.process.until(lambda: writes[known:], "a scale-up", seconds=PATIENCE_SECONDS)
        return writes[known]


@asynccontextmanager
async def rigged(design, folder):
    folder.mkdir(parents=True, exist_ok=True)
    server = StandIn(design.objects())
    async with server.serving(folder) as kubeconfig:
        rig = Rig(server, kubeconfig, folder)
        rig.capstan.lose_log()
        try:
            yield rig
        finally:
            for process in rig.capstan.processes:
                process.kill()


def pod_changes(design, waves_of=CHANGES_PER_SECOND):
    """Pods are created, bound, told to stop and deleted: four changes that are all logged.

    A wave of pods takes each step together, so that no two changes of a pod are folded into one.
    """
    nodes = [name for group in design.groups for name in design.node_names(group)]
    owners = [
        blueprint.replica_set(app, blueprint.team(n), m.pod_spec(app, 10, 16, {}), waves_of)
        for n, app in enumerate(f"checkout-{n}" for n in range(20))
    ]
    for first in count(0, waves_of):
        for step in ("ADDED", "bound", "stopping", "DELETED"):
            for index in range(first, first + waves_of):
                node = "" if step == "ADDED" else nodes[index * 7 % len(nodes)]
                pod = blueprint.pod_of(owners[index % len(owners)], index, node)
                if step == "stopping":
                    pod["metadata"]["deletionTimestamp"] = m.CREATED
                yield event_line(step if step.isupper() else "MODIFIED", pod)


async def offer(rig, lines, per_second):
    began, sent = time.perf_counter(), 0
    while sent < len(lines):
        await asyncio.sleep(TICK_SECONDS)
        due = int((time.perf_counter() - began) * per_second)
        rig.server.announce("pods", b"".join(lines[sent:due]))
        sent = due


class LogSize(NamedTuple):
    events: int
    bytes: int
    """Those that are still in the WAL included."""
    checkpoint_bytes: int


def log_size(rig) -> LogSize:
    with closing(sqlite3.connect(f"{rig.capstan.store.as_uri()}?mode=ro", uri=True)) as db:
        events, checkpoints = db.execute(
            "SELECT head_seq, (SELECT total(length(body)) FROM checkpoints) FROM log"
        ).fetchone()
        return LogSize(events, file_bytes(db), int(checkpoints))


def _count(rig, after, through, *types) -> int:
    with LogReader(rig.capstan.store) as log:
        return sum(1 for _ in log.query(LogQuery(after=after, through=through, types=types)))


async def _keep_reacting(rig, reactions):
    while True:
        reactions.append(await rig.reaction())
        await asyncio.sleep(1.3)


async def _churn(rig, lines):
    before, cpu = log_size(rig), cpu_seconds(rig.process.pid)
    waits, reactions = [], []
    async with asyncio.TaskGroup() as tasks:
        probes = [
            *map(tasks.create_task, (rig.time_answers(waits), _keep_reacting(rig, reactions)))
        ]
        with Stopwatch() as watch:
            await offer(rig, lines, CHANGES_PER_SECOND)
        await rig.process.until(lambda: reactions, "a scale-up")
        for probe in probes:
            probe.cancel()
    row("CPU, % of a core", f"{100 * (cpu_seconds(rig.process.pid) - cpu) / watch.wall:.0f}")
    # This pod comes after all the changes, so its node shows that they have been logged.
    row("Reaction to a pod after the last change, s", f"{await rig.reaction():.2f}")
    row("Reaction to a pod meanwhile, median and worst, s", *_median_and_worst(reactions))
    row("Wait for the event loop, median and worst, s", *_median_and_worst(waits))
    _, grown, checkpoints = map(operator.sub, log_size(rig), before)
    row("Growth of the log, bytes a change", f"{(grown - checkpoints) / len(lines):.0f}")
    row("  and checkpoints, which are thinned later, MiB", f"{checkpoints / MIB:.1f}")
    row("Resident memory, and its peak, MiB", *_memory(rig))


def _median_and_worst(seconds):
    return f"{median(seconds):.2f}", f"{max(seconds):.2f}"


def _memory(rig):
    return [f"{resident_mib(rig.process.pid, peak=peak):.0f}" for peak in (False, True)]


async def _overload(rig, lines):
    for start in range(0, len(lines), 100):
        rig.server.announce("pods", b"".join(lines[start : start + 100]))
    await asyncio.sleep(1)
    await rig.until_idle()
    row(f"After {len(lines):,} new pods at once: reaction, s", f"{await rig.reaction():.2f}")
    row("  resident memory, and its peak, MiB", *_memory(rig))


def _replay(rig):
    state = State()
    with LogReader(rig.capstan.store) as log, Stopwatch() as watch:
        for record in log.read():
            state.apply(to_entry(record))
    row("Reading and folding, events a CPU second", f"{state.ledger.position / watch.cpu:,.0f}")


async def _under_load(nodes, folder, seconds):
    # Made beforehand, because the server shares this event loop.
    design = Blueprint(nodes)
    lines = list(islice(pod_changes(design), int(CHANGES_PER_SECOND * seconds)))
    flood = list(islice(pod_changes(design, waves_of=30 * nodes), 30 * nodes))
    async with rigged(design, folder) as rig:
        await rig.start()
        await rig.until_idle()
        began = log_size(rig).events
        await _churn(rig, lines)
        ended = log_size(rig).events
        await _overload(rig, flood)
        await rig.process.terminate()
    logged = _count(rig, began, ended, "Pod", "Gone")
    row("Changes offered, and pod events logged", f"{len(lines):,}", f"{logged:,}")
    stale = (_count(rig, *span, "ViewLost") for span in ((began, ended), (ended, None)))
    row("Times that the view was stale, and in the overload", *stale)
    _replay(rig)


def run_churn(nodes, folder, seconds=80):
    heading(f"{CHANGES_PER_SECOND:,} pod changes a second for {seconds} s, {nodes:,} nodes")
    asyncio.run(_under_load(nodes, folder / "churn", seconds))
