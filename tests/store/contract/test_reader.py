from dataclasses import replace

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from msgspec import structs

from store import scan
from store.export import write_export
from store.postings import SEGMENT_EVENTS
from store.query import LogQuery
from store.reader import LogReader
from store.records import Position, Retention
from tests.store.logs import (
    at,
    checkpoint,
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
    LogQuery,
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


@settings(max_examples=40, deadline=None, suppress_health_check=[HealthCheck.differing_executors])
@given(queries)
@example(LogQuery(types=["Unknown"], decision=10))
def test_any_query_finds_what_a_plain_filter_finds(shared_large_log, query):
    with shared_large_log.reader() as reader:
        assert list(reader.query(query)) == by_brute_force(query)


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize(
    "query",
    [
        LogQuery(subjects=["pod/team-1/"]),
        LogQuery(subjects=["node/worker-7", "group/pool-3"]),
        LogQuery(subjects=["pod/team-0/"], and_subjects=[["group/"]], types=["Decided"]),
        LogQuery(retention=Retention.DECISION, since=at(7000), until=at(15400)),
        LogQuery(decision=SEGMENT_EVENTS),
    ],
)
@pytest.mark.parametrize("block_segments", [1, 64])
def test_queries_reach_across_sealed_and_open_segments(
    shared_large_log, query, newest_first, block_segments, monkeypatch
):
    monkeypatch.setattr(scan, "_BLOCK_SEGMENTS", block_segments)
    query = replace(query, newest_first=newest_first)
    with shared_large_log.reader() as reader:
        found = list(reader.query(query))
    assert found and found == by_brute_force(query)


def test_events_checkpoints_and_names_can_be_looked_up(shared_large_log):
    with shared_large_log.reader() as reader:
        assert (reader.get(77), reader.get(0), reader.get(10**30)) == (record(77), None, None)
        assert (reader.seq_at(at(10)), reader.seq_at(at(-2))) == (11, 0)
        assert reader.checkpoints()[:1] == [Position(2000, at(2000))]
        assert reader.latest_checkpoint(5999) == checkpoint(4000)
        assert list(reader.subjects("pod/team-1")) == sorted(
            {name for each in ALL for name in each.subjects if name.startswith("pod/team-1")}
        )


async def test_an_event_can_have_thirty_thousand_subjects(place):
    large = structs.replace(record(1), subjects=tuple(f"pod/shop/web-{n}" for n in range(30_000)))
    async with place.writer() as writer:
        await writer.append([large, record(2)])
    with place.reader() as reader:
        assert list(reader.query(LogQuery(subjects=["pod/shop/web-29999"]))) == [large]


async def test_any_text_is_a_name_and_names_are_sorted_by_their_bytes(place):
    names = [
        "a\0",
        "a\0b",
        "a\1",
        "a\1\1",
        "a\1\2",
        "a\t\\N",
        "a%s?$1'",
        "aZ",
        "a_",
        "a{,}",
        "aé",
        "a😀",
    ]
    odd = structs.replace(record(1), subjects=tuple(names), trace="\0\1\n")
    async with place.writer() as writer:
        await writer.append([odd])
    with place.reader() as reader:
        assert list(reader.subjects("a")) == sorted(names)
        assert [list(reader.query(LogQuery(subjects=[name]))) for name in names] == [[odd]] * 12
        assert list(reader.query(LogQuery(subjects=["a", "\udc80"]))) == []


@pytest.mark.parametrize("newest_first", [False, True])
async def test_large_events_are_all_read_though_few_fit_in_a_page(place, newest_first):
    large = [structs.replace(each, body=bytes(900_000 * (each.seq % 4))) for each in records(1, 9)]
    async with place.writer() as writer:
        await writer.append(large)
    with place.reader() as reader:
        found = list(reader.query(LogQuery(newest_first=newest_first)))
    assert found == (large[::-1] if newest_first else large)


async def test_an_export_is_a_file_with_the_same_events(small_log, tmp_path):
    with small_log.reader() as reader:
        cut = reader.read(after=40), [reader.latest_checkpoint(40)]
        write_export(tmp_path / "cut.db", *cut, origin=reader.log_id)
    with LogReader(tmp_path / "cut.db") as export:
        assert (export.origin, list(export.read())) == (reader.log_id, records(41, 100))
        assert export.verify().problem is None
