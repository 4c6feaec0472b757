import pytest
from msgspec.structs import replace

from store.errors import RecordError, StoreError
from store.export import write_export
from store.query import LogQuery
from store.reader import LogReader
from store.verification import IntegrityReport
from store.writer import LogWriter
from tests.store.logs import checkpoint, contents, record, records, tampering

CHOSEN = [record(10), *records(7670, 7690), record(90_000), replace(record(90_001), seq=10**15)]


def test_an_export_is_one_verifiable_file_that_keeps_sequence_numbers(path):
    write_export(path, iter(CHOSEN), [checkpoint(7669), checkpoint(7685)], origin="source")

    with LogReader(path) as reader:
        assert (reader.origin, reader.warnings) == ("source", ())
        assert list(reader.read()) == CHOSEN
        assert list(reader.query(LogQuery(subjects=["pod/"], newest_first=True))) == CHOSEN[::-1]
        assert reader.latest_checkpoint(7670) == checkpoint(7669)
        assert reader.verify() == IntegrityReport(len(CHOSEN), 2, None)
    assert list(path.parent.iterdir()) == [path]


def test_an_export_of_a_quiet_window_holds_just_a_checkpoint(path):
    write_export(path, [], [checkpoint(50)], origin="source")
    with LogReader(path) as reader:
        assert reader.verify() == IntegrityReport(0, 1, None)


def test_an_event_removed_from_an_export_is_noticed(path):
    write_export(path, CHOSEN, origin="source")
    with tampering(path) as db:
        db.execute("DELETE FROM events WHERE seq = 7675")
    with LogReader(path) as reader:
        assert reader.verify().problem.seq == 7676


def test_an_export_that_fails_leaves_nothing_and_replaces_nothing(small_log):
    before = contents(small_log.parent)
    with pytest.raises(StoreError, match="already exists"):
        write_export(small_log, CHOSEN, origin="source")
    with pytest.raises(RecordError):
        write_export(small_log.with_name("out.db"), CHOSEN[::-1], origin="source")
    assert contents(small_log.parent) == before
    assert list(small_log.parent.iterdir()) == [small_log]


async def test_no_controller_writes_to_an_export(path):
    write_export(path, CHOSEN, origin="source")
    with pytest.raises(StoreError, match="is an export"):
        await LogWriter(path).__aenter__()


@pytest.mark.parametrize(("damaged", "named"), [(3, 10), (7675, 7675), (10**15 + 1, 10**15)])
def test_an_export_of_damaged_events_does_not_verify(path, damaged, named):
    write_export(path, CHOSEN, origin="source", damaged_from=damaged)
    with LogReader(path) as reader:
        assert list(reader.read()) == CHOSEN
        assert reader.verify().problem.seq == named
