"""How long questions to a large log take.

The events are the controller's own, from a made-up cluster. The first million are appended, and
then copied to make up the number, which is ten times faster. That leaves the hash chains wrong,
but no question reads them.
"""

import asyncio
import subprocess
import sys
from collections import deque
from datetime import timedelta
from itertools import count
from random import Random
from resource import RUSAGE_CHILDREN, getrusage

from controller.model.event import Fact, Gone
from controller.model.events.lifecycle import ControllerStarted, ViewSynced
from controller.model.events.promises import NodeArrived
from controller.model.events.scale_down import NodeKept
from controller.model.events.scale_up import Load, PendingPod, ReplicasWritten, ScaleUpDecided
from controller.model.facts.groups import Declaration, Group
from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod, Shape
from controller.model.reasons.demand import NoRoomForPods
from controller.model.reasons.disruption import WellUsed
from controller.model.settings import Settings
from controller.runtime.records import numbered, to_entry, to_records
from controller.state.checkpoint import dump_state
from controller.state.state import State
from store import checkpoints, postings
from store.chains import to_micros
from store.names import NameIds
from store.postings import SEGMENT_EVENTS
from store.query import LogQuery
from store.reader import LogReader
from store.records import Checkpoint
from store.sqlite import transaction
from store.writer import LogWriter
from tests.benchmarks.log import NAMESPACES, NODES, START, WORKLOADS, at
from tests.benchmarks.measuring import Stopwatch, heading, row
from tests.store.logs import tampering

GROUPS, LIVE_PODS, PODS_PER_BATCH = 50, 100_000, 300
SEGMENTS_WRITTEN = 1_000_000 // SEGMENT_EVENTS
CAPACITY = {"cpu": 16_000, "memory": 2**36, "pods": 110}


def group(number):
    return f"MachineDeployment/fleet/workers-{number % GROUPS}"


def node(number):
    return f"workers-{number % GROUPS}-5c8d7-{number:05}"


def cluster():
    yield ControllerStarted("benchmark", Settings())
    for n in range(GROUPS):
        yield Group(
            group(n), f"g{n}", "fleet/prod", 1, 100, 0, 200, declaration=Declaration(CAPACITY)
        )
    for n in range(WORKLOADS):
        namespace = f"team-{n % NAMESPACES}"
        yield Shape(
            f"s{n}", namespace, f"deployment/{namespace}/checkout-{n}", requests={"cpu": 250}
        )
    for n in range(NODES):
        yield Machine(f"fleet/{node(n)}", f"m{n}", "fleet/prod", START, node=node(n))
        yield Node(node(n), f"n{n}", START, capacity=CAPACITY, allocatable=CAPACITY)
    yield ViewSynced()


def batch(rng, live, serials, position):
    """Pods become pending, cause a scale-up and are bound, and as many old ones end."""
    now, pods = at(position), []
    for _ in range(PODS_PER_BATCH):
        n, serial = rng.randrange(WORKLOADS), next(serials)
        key = f"team-{n % NAMESPACES}/checkout-{n}-7d9f8c6b5d-{serial:06x}"
        pods.append((key, f"{rng.getrandbits(128):032x}", f"s{n}", now))
    yield from (Pod(*pod, unschedulable="0/5000 nodes are available") for pod in pods)
    (key, _, shape, _), target, seq = pods[0], rng.randrange(NODES), position + len(pods) + 1
    named = PendingPod(key, f"deployment/{key.rsplit('-', 2)[0]}", position + 1)
    yield ScaleUpDecided(
        *(group(target), "uid", 1, 100, 101, ((Load(shape, 1),),), (named,), NoRoomForPods()),
        *(None, (), now + timedelta(minutes=15), False),
    )
    yield ReplicasWritten(seq, group(target), 101, 2)
    yield NodeArrived(seq, group(target), f"fleet/{node(target)}", node(target))
    yield NodeKept(node(target), group(target), WellUsed("cpu", 0.8, 0.5))
    for pod in pods:
        yield Pod(*pod, node=node(target if pod is pods[0] else rng.randrange(NODES)))
        live.append(pod[0])
    while len(live) > LIVE_PODS:
        yield Gone("Pod", live.popleft())


async def write(path, last):
    state, rng, live, serials = State(), Random(0), deque(), count()
    events = [*cluster()]
    async with LogWriter(path) as log:
        while (position := log.head.seq) < last:
            entries = numbered(events[: last - position], position, at(position))
            await log.append(to_records(entries, state.view, log.log_id))
            for entry in entries:
                if isinstance(entry.event, Fact | Gone):
                    state.apply(entry)
            events = [*batch(rng, live, serials, log.head.seq)]
    return state


def repeat(path, state, total):
    """Copies events and their index, without the first two segments, which set the cluster up.

    It also marks the first event as dropped, so that `why` has to look in the checkpoint too.
    """
    step = (SEGMENTS_WRITTEN - 2) * SEGMENT_EVENTS
    head = last = SEGMENTS_WRITTEN * SEGMENT_EVENTS - 1
    with tampering(path) as db, transaction(db, write=True):
        postings.seal(db, NameIds(), SEGMENTS_WRITTEN - 1)
        while head < total:
            head += step
            shift = {"by": head - last, "micros": (at(head) - at(last)) // timedelta.resolution}
            db.execute(
                "INSERT INTO events SELECT seq + :by, time + :micros, type, version, retention, "
                "subjects, decision + :by, trace, link, body FROM events "
                f"WHERE seq > {last - step} AND seq <= {last}",
                shift,
            )
            db.execute(
                f"INSERT INTO postings SELECT segment + :by / {SEGMENT_EVENTS}, retention, name, "
                f"members FROM postings WHERE segment >= 2 AND segment < {SEGMENTS_WRITTEN}",
                shift,
            )
        db.execute("UPDATE log SET head_seq = ?, head_time = ?", (head, to_micros(at(head))))
        checkpoints.save(db, Checkpoint(head, at(head), dump_state(state)))
        db.execute("UPDATE chains SET dropped_through = 1 WHERE retention = 0")


def questions(path):
    with LogReader(path) as log:
        record = next(log.query(LogQuery(after=log.head.seq // 100, types=["ScaleUpDecided"])))
    [pod], then = to_entry(record).event.pods, f"{record.time:%Y-%m-%dT%H:%M:%SZ}"
    return [
        "--help",
        "history",
        f"history {record.seq}",
        f"history --until={then} --kind=scale-up",
        "history --group=workers-7",
        "history --namespace=team-7 --observations",
        f"history --pod={pod.key} --observations",
        f"history --node={node(7)} --workload=team-7/checkout-7 --observations",
        f"why pod/{pod.key}",
        f"why pod/{pod.key} --at={then}",
        f"why pod/{pod.key[:-1]}z",
        f"why node/{node(7)}",
        f"why machine/{node(7)}",
        "why group/workers-7",
        f"why {pod.workload}",
    ]


def measure(path, question):
    """The best of three whole processes, on the clock and on the processor."""
    runs = []
    for _ in range(3):
        before = sum(getrusage(RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "controller", *question.split(), f"--store={path}"]
        with Stopwatch() as watch:
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        runs.append((watch.wall, sum(getrusage(RUSAGE_CHILDREN)[:2]) - before))
    wall, cpu = map(min, zip(*runs, strict=True))
    lines = len(done.stdout.splitlines())
    row(question[:54], f"{wall:.2f}", f"{cpu:.2f}", done.returncode, lines)


def run(folder, events):
    path = folder / "capstan.db"
    state = asyncio.run(write(path, SEGMENTS_WRITTEN * SEGMENT_EVENTS - 1))
    repeat(path, state, events)
    with LogReader(path) as log:
        heading(f"Questions to {log.head.seq:,} events, {path.stat().st_size / 2**30:.1f} GiB")
    row("", "s", "s of CPU", "exit status", "lines")
    for question in questions(path):
        measure(path, question)
