"""format1.sql was dumped from a log that the first release wrote. Never regenerate it."""

from pathlib import Path

import psycopg
import pytest

from store.errors import LogDeposedError
from store.locations import logs_at
from store.query import LogQuery
from store.verification import IntegrityReport
from tests.store.contract.places import Place
from tests.store.contract.test_retention import by_age
from tests.store.logs import at, checkpoint, fill, record, records

FORMAT_1 = Path(__file__).with_name("format1.sql")
DECISIONS = LogQuery(subjects=["group/"], types=["Decided"])


@pytest.fixture
def restored(postgres):
    with psycopg.connect(postgres.url) as db:
        db.execute(FORMAT_1.read_bytes())
    return Place(postgres.url, "fleet/prod")


def test_a_log_of_format_1_is_found_read_verified_and_queried(restored):
    with logs_at(restored.location) as logs:
        assert logs.clusters() == ["fleet/prod"]
    with restored.reader() as reader:
        assert list(reader.read()) == records(7651, 7700)
        assert reader.latest_checkpoint() == checkpoint(7690)
        assert reader.verify() == IntegrityReport(50, 2, None)
        assert [each.seq for each in reader.query(DECISIONS)] == [7660, 7670, 7680, 7690, 7700]


async def test_a_log_of_format_1_can_be_continued_trimmed_and_taken_over(restored):
    async with restored.writer() as old:
        await fill(old, 7710)
        async with restored.writer() as new:
            with pytest.raises(LogDeposedError):
                await old.append([record(7711)])
            await fill(new, 7720, checkpoint_every=20)
            with restored.reader() as reader:
                assert reader.verify() == IntegrityReport(70, 3, None)
            await new.retain(by_age(10, 10), at(7720))
    with restored.reader() as reader:
        assert list(reader.read()) == records(7691, 7720)
        assert reader.verify() == IntegrityReport(30, 2, None)
