import random
import sqlite3
import struct
import tracemalloc
from contextlib import closing

import pytest

from store import checkpoints
from store.errors import LogDamagedError, LogMissingError, NewerLogError, NotALogError, StoreError
from store.query import LogQuery
from store.reader import LogReader
from store.records import Retention
from store.writer import LogWriter
from tests.store.logs import contents, records, tampering


def run_sql(script):
    def change(path):
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)

    return change


def another_database(path):
    path.unlink()
    run_sql("PRAGMA journal_mode = WAL; CREATE TABLE events (x)")(path)


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (lambda path: path.write_text("apiVersion: v1\n" * 100), NotALogError),
        (lambda path: path.write_text("x"), NotALogError),
        (another_database, NotALogError),
        (run_sql("PRAGMA user_version = 999"), NewerLogError),
        (lambda path: path.write_bytes(path.read_bytes()[:-4096]), LogDamagedError),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), LogDamagedError),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), LogDamagedError),
        (run_sql("CREATE VIEW extra AS SELECT 1"), LogDamagedError),
        (run_sql("DROP TRIGGER events_are_never_updated"), LogDamagedError),
        (run_sql("DELETE FROM chains"), LogDamagedError),
        (run_sql("UPDATE log SET head_time = 9e18"), LogDamagedError),
    ],
)
async def test_an_unusable_file_gets_one_line_and_stays_untouched(small_log, spoil, error):
    spoil(small_log)
    before = contents(small_log.parent)

    with pytest.raises(error, match=r"^\S+capstan\.db [^\n]+\.$"):
        LogReader(small_log)
    with pytest.raises(error):
        await LogWriter(small_log).__aenter__()
    assert contents(small_log.parent) == before


async def test_a_missing_or_empty_file_is_no_log_to_a_reader_and_a_new_one_to_a_writer(path):
    with pytest.raises(LogMissingError):
        LogReader(path)
    assert not path.exists()
    path.touch()
    with pytest.raises(NotALogError, match="is empty"):
        LogReader(path)
    async with LogWriter(path) as writer:
        assert writer.head.seq == 0


async def test_a_path_that_cannot_hold_a_log_is_explained(tmp_path):
    with pytest.raises(NotALogError, match="not a regular file"):
        LogReader(tmp_path)
    with pytest.raises(StoreError, match="No such file or directory"):
        await LogWriter(tmp_path / "absent" / "capstan.db").__aenter__()


async def test_the_writer_does_not_build_on_a_changed_event(small_log):
    with tampering(small_log) as db:
        db.execute("UPDATE events SET body = x'00' WHERE seq = 95")
    with pytest.raises(LogDamagedError, match="event 95 was changed"):
        await LogWriter(small_log).__aenter__()


def zeros_frame(declared_bytes, real_bytes):
    """A zstd frame of run-length blocks, each of which inflates 4 bytes to 128 KiB."""
    size = b"" if declared_bytes is None else struct.pack("<Q", declared_bytes)
    header = b"\x28\xb5\x2f\xfd" + (b"\xc0" if size else b"\x00") + b"\x38" + size
    blocks = [(2**17 << 3 | 2 | last).to_bytes(3, "little") + b"\0" for last in (0, 1)]
    return header + blocks[0] * (real_bytes // 2**17 - 1) + blocks[1]


def plant_checkpoint(path, frame):
    with tampering(path) as db:
        row = db.execute("SELECT seq, time, links FROM checkpoints WHERE seq = 80").fetchone()
        db.execute(
            "UPDATE checkpoints SET body = ?, digest = ? WHERE seq = 80",
            (frame, checkpoints._digest(*row, frame)),
        )


def peak_bytes_until_refused(path, read, message):
    with LogReader(path) as reader:
        tracemalloc.start()
        try:
            with pytest.raises(LogDamagedError, match=message):
                read(reader)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def test_a_frame_that_is_honest_about_a_modest_size_is_read(small_log):
    plant_checkpoint(small_log, zeros_frame(2**22, 2**22))
    with LogReader(small_log) as reader:
        assert reader.latest_checkpoint().body == bytes(2**22)


@pytest.mark.parametrize("declared", [None, 2**20, 2**34])
def test_a_checkpoint_of_16_gib_is_refused_without_being_inflated(small_log, declared):
    plant_checkpoint(small_log, zeros_frame(declared, 2**34))
    peak = peak_bytes_until_refused(
        small_log, LogReader.latest_checkpoint, "checkpoint at event 80"
    )
    assert peak < 8 * 2**20


def test_a_huge_event_is_refused_without_being_loaded(small_log):
    with tampering(small_log) as db:
        db.execute("UPDATE events SET body = zeroblob(20 << 20) WHERE seq = 7")
    assert peak_bytes_until_refused(small_log, lambda reader: reader.get(7), "larger than") < 2**20


def fan_out(child):
    """An interior page of a table, all of whose 400 branches lead to one child."""
    cells = [4096 - 5 * (index + 1) for index in range(400)]
    header = struct.pack(">BHHHBI400H", 5, 0, len(cells), cells[-1], 0, child, *cells)
    return header.ljust(cells[-1], b"\0") + struct.pack(">IB", child, 1) * len(cells)


def test_pages_that_lead_to_each_other_do_not_hang_a_query(small_log):
    with closing(sqlite3.connect(small_log)) as db:
        (root,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'events'").fetchone()
    data = bytearray(small_log.read_bytes())
    pages, start = len(data) // 4096, (root - 1) * 4096
    (first_leaf,) = struct.unpack_from(">I", data, start + int.from_bytes(data[start + 12 :][:2]))
    data[start : start + 4096] = fan_out(pages + 1)
    data += b"".join(map(fan_out, (pages + 2, pages + 3, pages + 4, first_leaf)))
    struct.pack_into(">I", data, 28, pages + 4)
    small_log.write_bytes(data)

    with LogReader(small_log) as reader, pytest.raises(LogDamagedError, match="form a loop"):
        list(reader.query(LogQuery(retention=Retention.OBSERVATION, types=["Decided"])))


def test_random_damage_is_either_reported_or_harmless(small_log):
    sound, rng, reported = small_log.read_bytes(), random.Random(0), 0
    used = [offset for offset, byte in enumerate(sound) if byte]
    for _ in range(150):
        damaged = bytearray(sound)
        damaged[rng.choice(used)] ^= 1 << rng.randrange(8)
        small_log.write_bytes(damaged)
        try:
            with LogReader(small_log) as reader:
                if reader.verify().problem is None:
                    assert list(reader.read()) == records(1, 100)
                    continue
        except StoreError:
            pass
        reported += 1
    assert reported > 100
