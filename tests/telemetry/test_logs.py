import json
import logging
import sys
from datetime import UTC, datetime

import pytest

from controller.model.event import Entry, Gone
from controller.model.events.lifecycle import StillWatching, ViewLost
from controller.model.events.promises import MachineAwaited, NodeArrived
from controller.model.facts.groups import Unreadable
from controller.reporting.console import print_events
from controller.telemetry.logs import JsonFormatter, TextFormatter, level_for
from controller.telemetry.spans import trace_id

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
HOSTILE = "a\x1b[2J\nINFO forged %s\u202e"


def told(caplog, verbosity, *events):
    with caplog.at_level(level_for(verbosity), "controller"):
        print_events("log", [Entry(seq, NOON, event) for seq, event in enumerate(events, 8)])
    for record in caplog.records:
        record.created = NOON.timestamp()
    return caplog.records


def test_a_line_of_text_names_its_decision_and_cannot_steer_the_terminal(caplog):
    [record] = told(caplog, 0, NodeArrived(7, "g", "m", HOSTILE))
    assert TextFormatter().format(record) == (
        r"2026-01-01T12:00:00.000Z INFO    Node a\x1b[2J\nINFO forged %s\u202e is usable, "
        f"as #7 promised seq=8 event=NodeArrived decision=7 trace_id={trace_id('log', 7)}"
    )


def test_an_object_that_cannot_be_read_is_a_warning(caplog):
    [record] = told(caplog, 0, Unreadable("Pod/shop/web", "its owner's name is too long"))
    assert record.levelno == logging.WARNING


def test_a_stale_view_is_a_warning_but_waiting_for_the_lease_is_not(caplog):
    records = told(caplog, 0, ViewLost("Pod", "cut"), ViewLost(ViewLost.LEASE, "waiting"))
    assert [record.levelno for record in records] == [logging.WARNING, logging.INFO]


def test_a_line_of_json_holds_the_same_unharmed(caplog):
    [record] = told(caplog, 0, NodeArrived(7, "g", "m", HOSTILE))
    line = JsonFormatter().format(record)
    assert line.isprintable()
    assert json.loads(line) == {
        "time": "2026-01-01T12:00:00.000Z",
        "level": "info",
        "msg": f"Node {HOSTILE} is usable, as #7 promised",
        "logger": "controller.runtime.narration",
        "seq": 8,
        "event": "NodeArrived",
        "decision": 7,
        "trace_id": trace_id("log", 7),
    }


def test_no_line_of_a_traceback_passes_for_a_message():
    try:
        raise ValueError(HOSTILE)
    except ValueError:
        record = logging.makeLogRecord({"msg": "crash", "levelno": 40, "exc_info": sys.exc_info()})
    _, *rest = TextFormatter().format(record).split("\n")
    assert rest
    assert all(line.startswith("  ") and line.isprintable() for line in rest)


@pytest.mark.parametrize(("verbosity", "lines"), [(0, 1), (1, 2), (4, 3), (5, 4), (99, 4)])
def test_verbosity_adds_details_then_passes_then_observations(caplog, verbosity, lines):
    events = [
        ViewLost("Pod", "cut"),
        MachineAwaited(7, "g", "m"),
        StillWatching(),
        Gone("Pod", "p"),
    ]
    shown = [record.event for record in told(caplog, verbosity, *events)]
    assert shown == [type(event).__name__ for event in events[:lines]]
