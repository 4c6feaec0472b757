import shutil
from pathlib import Path

import pytest

from store.errors import StoreError
from store.reader import LogReader
from store.writer import LogWriter
from tests.store.logs import (
    contents,
    fill,
    make_log,
    records,
)


async def test_one_reader_follows_writers_as_they_come_and_go(small_log):
    with LogReader(small_log) as reader:
        for last in (110, 120):
            async with LogWriter(small_log) as writer:
                await fill(writer, last)
                assert list(reader.read(after=100)) == records(101, last)
            assert reader.head.seq == last


async def test_a_reader_notices_when_its_log_is_replaced(small_log):
    with LogReader(small_log) as reader:
        (await make_log(small_log.with_name("other.db"), 5)).rename(small_log)
        with pytest.raises(StoreError, match="replaced by another log"):
            reader.get(1)


@pytest.mark.parametrize("writable", [True, False])
@pytest.mark.parametrize(
    ("copied", "head"),
    [(("", "-wal", "-shm"), 150), (("", "-wal"), 150), (("", "-shm"), 100), (("",), 100)],
)
async def test_a_copy_of_a_live_log_is_read_or_explained_and_never_changed(
    small_log, copied, head, writable
):
    folder = small_log.parent / "copy ?#%20"
    folder.mkdir()
    async with LogWriter(small_log) as writer:
        await fill(writer, 150)
        for suffix in copied:
            shutil.copy(f"{small_log}{suffix}", folder)
    for each in () if writable else (*folder.iterdir(), folder):
        each.chmod(0o555)
    before = contents(folder)

    with LogReader(folder / small_log.name) as reader:
        assert list(reader.read()) == records(1, head)
        assert reader.verify().problem is None
        assert ["without capstan.db-wal" in each for each in reader.warnings] == [True] * (
            head < 150
        )
    assert contents(folder) == before


@pytest.mark.parametrize("wal", [None, b"", b"not a WAL" * 1000], ids=["none", "empty", "junk"])
def test_reading_a_closed_log_leaves_its_folder_as_it_was(small_log, wal):
    if wal is not None:
        Path(f"{small_log}-wal").write_bytes(wal)
    before = contents(small_log.parent)
    with LogReader(small_log) as reader:
        assert (reader.head.seq, reader.warnings) == (100, ())
        assert contents(small_log.parent) == before
    assert contents(small_log.parent) == before
