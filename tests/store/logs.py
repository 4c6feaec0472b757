"""Records and logs for the store's tests."""

import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

from store.drivers import InlineDriver
from store.records import Checkpoint, Record, Retention
from store.sqlite import Sqlite
from store.writer import LogWriter

START = datetime(2026, 1, 1, tzinfo=UTC)


def at(seq):
    """Two events a minute, which share their time."""
    return START + timedelta(minutes=seq // 2)


def record(seq):
    """Every tenth event is a decision, and the event after it belongs to it."""
    pod = f"pod/team-{seq % 3}/web-{seq // 4}"
    if seq % 10 == 0:
        subjects = (f"group/pool-{seq % 7}", pod)
        return Record(
            seq, at(seq), "Decided", 2, Retention.DECISION, subjects, seq, "ab" * 16, b"{}"
        )
    decision = seq - 1 if seq % 10 == 1 and seq > 1 else None
    subjects = (pod, f"node/worker-{seq % 50}")
    body = b'{"seq":%d}' % seq
    return Record(seq, at(seq), "PodSeen", 1, Retention.OBSERVATION, subjects, decision, None, body)


def records(first, last):
    return [record(seq) for seq in range(first, last + 1)]


def checkpoint(seq):
    return Checkpoint(seq, at(seq), b"state after %d" % seq)


def inline_writer(path):
    return LogWriter(path, driver=InlineDriver())


async def fill(writer, last, checkpoint_every=None):
    first = writer.head.seq + 1
    await writer.append(records(first, last))
    for seq in range(first, last + 1):
        if checkpoint_every and seq % checkpoint_every == 0:
            await writer.save_checkpoint(checkpoint(seq))


async def everything(writer, after=0):
    return [each async for page in writer.read(after) for each in page]


async def make_log(path, last, checkpoint_every=None):
    async with inline_writer(path) as writer:
        await fill(writer, last, checkpoint_every)
    return path


@contextmanager
def tampering(path):
    """A connection that gets past the triggers, and puts them back afterwards."""
    with closing(sqlite3.connect(path, isolation_level=None, factory=Sqlite)) as db:
        triggers = db.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall()
        for name, _ in triggers:
            db.execute(f"DROP TRIGGER {name}")
        yield db
        for _, sql in triggers:
            db.execute(sql)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}
