"""format1.sqlite was written by the first release. Never regenerate it."""

import shutil
from pathlib import Path

from store.query import LogQuery
from store.reader import LogReader
from store.verification import IntegrityReport
from tests.store.logs import checkpoint, fill, inline_writer, records

FORMAT_1 = Path(__file__).with_name("format1.sqlite")


def test_a_log_of_format_1_is_read_verified_and_queried():
    with LogReader(FORMAT_1) as reader:
        assert list(reader.read()) == records(7651, 7700)
        assert reader.latest_checkpoint() == checkpoint(7690)
        assert reader.verify() == IntegrityReport(50, 2, None)
        query = LogQuery(subjects=["group/"], types=["Decided"])
        assert [each.seq for each in reader.query(query)] == [7660, 7670, 7680, 7690, 7700]


async def test_a_log_of_format_1_can_be_continued(path):
    async with inline_writer(shutil.copy(FORMAT_1, path)) as writer:
        await fill(writer, 7710)
    with LogReader(path) as reader:
        assert reader.verify() == IntegrityReport(60, 2, None)
