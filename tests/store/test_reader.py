import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from store.errors import StoreError
from store.postings import SEGMENT_EVENTS
from store.query import Query
from store.reader import LogReader
from store.records import Position, Retention
from store.writer import LogWriter
from tests.store.logs import (
    at,
    checkpoint,
    contents,
    fill,
    inline_writer,
    make_log,
    record,
    records,
)

ALL = records(1, 2 * SEGMENT_EVENTS + 1140)

seqs = st.integers(0, len(ALL) + 5) | st.sampled_from([SEGMENT_EVENTS + n for n in (-1, 0, 1)])
subjects = st.lists(
    st.sampled_from(
        [
            *("pod/team-1/", "pod/team-2/", "group/", "group/pool-3", "node/worker-7", "node/no"),
            *("pod/team-0/web-1920", "pod/team-0/web-4000", "pod/team-1", "pod/a/b/c/d/"),
        ]
    ),
    max_size=2,
)
queries = st.builds(
    Query,
    after=st.just(0) | seqs,
    through=st.none() | seqs,
    since=st.none() | seqs.map(at),
    until=st.none() | seqs.map(at),
    retention=st.none() | st.sampled_from(Retention),
    types=st.sampled_from([(), (), ("Decided",), ("PodSeen", "Unknown"), ("Unknown",)]),
    subjects=subjects,
    and_subjects=st.lists(subjects, max_size=1),
    decision=st.sampled_from([None, None, None, None, 7680, 16000, 3]),
    newest_first=st.booleans(),
    limit=st.sampled_from([None, 1, 1200]),
)


def is_about(each, wanted):
    return not wanted or any(
        subject == name or (name[-1] == "/" and subject.startswith(name))
        for name in wanted
        for subject in each.subjects
    )


def by_brute_force(query):
    found = [
        each
        for each in ALL[query.after : query.through]
        if (query.since or each.time) <= each.time <= (query.until or each.time)
        and query.retention in (None, each.retention)
        and query.decision in (None, each.decision)
        and (not query.types or each.type in query.types)
        and all(is_about(each, wanted) for wanted in (query.subjects, *query.and_subjects))
    ]
    return (found[::-1] if query.newest_first else found)[: query.limit]


@settings(max_examples=60, deadline=None)
@given(queries)
@example(Query(types=["Unknown"], decision=10))
def test_any_query_finds_what_a_plain_filter_finds(shared_large_log, query):
    with LogReader(shared_large_log) as reader:
        assert list(reader.query(query)) == by_brute_force(query)


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize(
    "query",
    [
        Query(subjects=["pod/team-1/"]),
        Query(subjects=["node/worker-7", "group/pool-3"]),
        Query(subjects=["pod/team-0/"], and_subjects=[["group/"]], types=["Decided"]),
        Query(retention=Retention.DECISION, since=at(7000), until=at(15400)),
        Query(decision=SEGMENT_EVENTS),
    ],
)
def test_queries_reach_across_sealed_and_open_segments(shared_large_log, query, newest_first):
    query = replace(query, newest_first=newest_first)
    with LogReader(shared_large_log) as reader:
        found = list(reader.query(query))
    assert found and found == by_brute_force(query)


def test_events_checkpoints_and_names_can_be_looked_up(shared_large_log):
    with LogReader(shared_large_log) as reader:
        assert (reader.get(77), reader.get(0), reader.get(10**30)) == (record(77), None, None)
        assert (reader.seq_at(at(10)), reader.seq_at(at(-2))) == (11, 0)
        assert reader.checkpoints()[:1] == [Position(2000, at(2000))]
        assert reader.latest_checkpoint(5999) == checkpoint(4000)
        assert reader.types() == ["Decided", "PodSeen"]
        assert list(reader.subjects("pod/team-1")) == sorted(
            {name for each in ALL for name in each.subjects if name.startswith("pod/team-1")}
        )


async def test_an_event_can_have_thirty_thousand_subjects(path):
    large = replace(record(1), subjects=tuple(f"pod/shop/web-{n}" for n in range(30_000)))
    async with inline_writer(path) as writer:
        await writer.append([large, record(2)])
    with LogReader(path) as reader:
        assert list(reader.query(Query(subjects=["pod/shop/web-29999"]))) == [large]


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
