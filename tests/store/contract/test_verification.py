import pytest

from store.postings import SEGMENT_EVENTS
from store.verification import IntegrityReport


def verify_after(place, script):
    place.tamper(script)
    with place.reader() as reader:
        return reader.verify().problem


def test_a_sound_log_is_counted(small_log):
    reached = []
    with small_log.reader() as reader:
        assert reader.verify(reached.append) == IntegrityReport(100, 2, None)
    assert reached[-1] == 100


@pytest.mark.parametrize(
    ("script", "seq", "message"),
    [
        *(
            (f"UPDATE events SET {change} WHERE seq IN (33, 70)", 33, "33 was changed")
            for change in (
                *("body = link", "time = time + 1", "version = 9", "retention = 1"),
                *(
                    "subjects = (SELECT subjects FROM events WHERE seq = 1)",
                    "decision = 10",
                    "trace = 'a'",
                    "link = body",
                ),
                "type = (SELECT id FROM names WHERE name = 'Decided')",
            )
        ),
        ("UPDATE names SET name = 'node/other' WHERE name = 'node/worker-7'", 7, "was changed"),
        ("DELETE FROM names WHERE name = 'node/worker-7'", 7, "name that is missing"),
        ("UPDATE events SET retention = 5 WHERE seq = 33", 33, "cannot be read"),
        ("DELETE FROM events WHERE seq = 1", 1, "1 is missing"),
        ("DELETE FROM events WHERE seq = 50", 50, "50 is missing"),
        ("DELETE FROM events WHERE seq > 96", 97, "missing from the end"),
        ("DELETE FROM events WHERE seq > 96; UPDATE log SET head_seq = 96", 96, "from the end"),
        (
            "UPDATE events SET seq = -seq WHERE seq IN (5, 6);"
            "UPDATE events SET seq = 11 + seq WHERE seq < 0",
            5,
            "changed or moved",
        ),
        ("UPDATE checkpoints SET body = links WHERE seq = 80", 80, "checkpoint at event 80"),
        ("UPDATE checkpoints SET seq = 41 WHERE seq = 40", 41, "checkpoint at event 41"),
    ],
)
def test_the_first_bad_event_is_named(small_log, script, seq, message):
    problem = verify_after(small_log, script)
    assert problem.seq == seq
    assert message in problem.message


@pytest.mark.parametrize(("name", "seq"), [("node/worker-31", 1), ("group/", 0), ("PodSeen", 1)])
def test_an_event_hidden_from_the_index_is_named(large_log, name, seq):
    problem = verify_after(
        large_log,
        "DELETE FROM postings WHERE segment = 1 "
        f"AND name = (SELECT id FROM names WHERE name = '{name}')",
    )
    assert problem.message == f"event {SEGMENT_EVENTS + seq} is missing from the index"
