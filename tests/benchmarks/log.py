"""Speed of the store, with made-up records."""

import asyncio
import random
from collections import deque
from datetime import UTC, datetime, timedelta
from itertools import count, islice

from store.query import LogQuery
from store.reader import LogReader
from store.records import Checkpoint, Record, Retention
from store.retention import RetentionPolicy
from store.writer import LogWriter
from tests.benchmarks.measuring import Stopwatch, heading, row

START = datetime(2026, 1, 1, tzinfo=UTC)
NODES, WORKLOADS, NAMESPACES = 5000, 1000, 100
PODS_CHANGING_AT_ONCE = 1000
CHANGES_PER_POD = 4
BATCH = 200


def at(seq):
    return START + timedelta(milliseconds=50 * seq)


def records():
    """Pod changes with 170 bytes and three subjects; one event in 1,000 is a decision."""
    rng = random.Random(0)
    changing = deque()
    for seq in count(1):
        if len(changing) < PODS_CHANGING_AT_ONCE:
            number = rng.randrange(WORKLOADS)
            workload = f"team-{number % NAMESPACES}/checkout-{number}"
            pod = f"pod/{workload}-7d9f8c6b5d-{rng.randrange(16**5):05x}"
            node = f"node/workers-5c8d7-{rng.randrange(NODES):05}"
            changing.append(((pod, node, f"deployment/{workload}"), CHANGES_PER_POD))
        subjects, left = changing.popleft()
        if left > 1:
            changing.append((subjects, left - 1))
        body = b'{"pod":"%s"}' % rng.randbytes(80).hex().encode()
        if seq % 1000:
            yield Record(seq, at(seq), "Pod", 1, Retention.OBSERVATION, subjects, None, None, body)
        else:
            yield Record(seq, at(seq), "Grow", 1, Retention.DECISION, subjects, seq, "a" * 32, body)


def rate(what, total, watch):
    row(what, f"{total / watch.wall:,.0f}", f"{total / watch.cpu:,.0f}")


async def write(path, total):
    source, watch = islice(records(), total), Stopwatch()
    async with LogWriter(path) as writer:
        while batch := list(islice(source, BATCH)):
            with watch:
                await writer.append(batch)
        for seq in (total // 2, total):
            await writer.save_checkpoint(Checkpoint(seq, at(seq), b"{}"))
    rate(f"Append, synced, in batches of {BATCH}", total, watch)


def queries(total, sample):
    pod, node, workload = sample.subjects
    newest = {"newest_first": True, "limit": 100}
    return {
        "one pod, all": LogQuery(subjects=[pod]),
        "one node, all": LogQuery(subjects=[node]),
        "one workload, newest 100": LogQuery(subjects=[workload], **newest),
        "one namespace, newest 100": LogQuery(subjects=["pod/team-7/"], **newest),
        "one namespace, oldest 100": LogQuery(subjects=["pod/team-7/"], limit=100),
        "one namespace, all decisions": LogQuery(
            subjects=["pod/team-7/"], retention=Retention.DECISION
        ),
        "two namespaces, no match": LogQuery(
            subjects=["pod/team-7/"], and_subjects=[["pod/team-8/"]]
        ),
        "one type, newest 100": LogQuery(types=["Grow"], **newest),
        "decisions, newest 100": LogQuery(retention=Retention.DECISION, **newest),
        "one decision": LogQuery(decision=total // 2000 * 1000),
        "one minute": LogQuery(since=sample.time, until=sample.time + timedelta(minutes=1)),
    }


def read(path, total):
    with LogReader(path) as reader:
        sample = reader.get(total // 3)
        with Stopwatch() as watch:
            deque(reader.read(), maxlen=0)
        rate("Read", total, watch)
        with Stopwatch() as watch:
            assert reader.verify().problem is None
        rate("Verify", total, watch)
    searches = {
        name: lambda reader, query=query: reader.query(query)
        for name, query in queries(total, sample).items()
    }
    searches["pod names of one namespace"] = lambda reader: reader.subjects("pod/team-7/")
    row("", "ms", "ms of CPU", "found")
    for name, search in searches.items():
        with Stopwatch() as watch, LogReader(path) as reader:
            found = sum(1 for _ in search(reader))
        row(name, f"{1000 * watch.wall:.1f}", f"{1000 * watch.cpu:.1f}", found)


async def retain(path, total):
    policy = RetentionPolicy(timedelta(0), timedelta(0), path.stat().st_size * 3 // 4)
    async with LogWriter(path) as writer:
        with Stopwatch() as watch:
            dropped = await writer.retain(policy, at(total))
    rate("Drop by retention, events a second", dropped.observations, watch)


def run(folder, events):
    heading(f"The store alone, with {events:,} events")
    row("", "a second", "a CPU second")
    path = folder / "capstan.db"
    asyncio.run(write(path, events))
    read(path, events)
    asyncio.run(retain(path, events))
