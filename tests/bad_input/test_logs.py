"""A log from someone else, through every command that reads one."""

import json
import os
import re
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from msgspec.structs import replace

from controller.model.events.lifecycle import ControllerStarted, PassPlanned
from controller.model.events.promises import CapacityAdopted, PromiseBroken
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.groups import Group
from controller.model.facts.pods import Pod
from controller.state.checkpoint import MOST_VALUES
from store.export import write_export
from store.reader import LogReader
from store.records import Checkpoint
from tests.bad_input.capped import capped
from tests.store.logs import tampering
from tests.store.test_bad_files import plant_checkpoint, zeros_frame

COMMANDS = (
    "history",
    "why deploy/secret-shop",
    "why group/secret-spot",
    "replay",
    "replay --scale-down-unneeded-time=1m",
    "replay --simulate",
    "verify",
    "export --redact -o export.db",
    "report -o report.html",
)
HOSTILE = "\x1b]0;x\x07\u202e</script><img src=x onerror=alert(1)>'; DROP TABLE events;--[/]{0}%s"


class Forgery:
    """Copies of the incident's log with sound chains, as anyone can make them."""

    def __init__(self, incident, path):
        self.incident, self.path = incident, path
        with LogReader(incident.path) as log:
            self.records = [*log.read()]
            self.checkpoint = log.latest_checkpoint(log.checkpoints()[0].seq)

    def write(self, records, checkpoints=()):
        write_export(self.path, records, checkpoints, origin="stranger")

    def edit(self, kind, change):
        """`change` gets the record of each event of a type."""
        self.write(change(r) if r.type == kind.__name__ else r for r in self.records)

    def set(self, kind, **fields):
        def change(record):
            return replace(record, body=json.dumps(json.loads(record.body) | fields).encode())

        self.edit(kind, change)

    def start_from(self, body):
        seq, time = self.checkpoint.seq, self.checkpoint.time
        self.write(self.records[seq:], [Checkpoint(seq, time, body)])


def damaged_pages(forgery):
    forgery.write(forgery.records)
    content = bytearray(forgery.path.read_bytes())
    for start in range(len(content) // 2 // 4096 * 4096, len(content), 4096):
        content[start : start + 16] = b"\xff" * 16
    forgery.path.write_bytes(content)


def a_view_in_place_of_a_table(forgery):
    forgery.write(forgery.records)
    with closing(sqlite3.connect(forgery.path)) as db:
        db.executescript(
            "DROP TABLE checkpoints; CREATE VIEW checkpoints AS WITH RECURSIVE up(seq) AS "
            "(SELECT 1 UNION ALL SELECT seq + 1 FROM up) SELECT seq, seq AS time FROM up"
        )


def a_checkpoint_of_16_gib(forgery):
    seq = 80
    forgery.write(forgery.records[seq:], [Checkpoint(seq, forgery.records[seq].time, b"")])
    plant_checkpoint(forgery.path, zeros_frame(2**20, 2**34))


def a_checkpoint_of_too_many_values(forgery):
    forgery.start_from(b'{"growth":[' + b"{}," * (MOST_VALUES // 2) + b"{}]}\n")


def a_checkpoint_with_a_million_mistakes(forgery):
    promises = b'{"promises":[' + b"{}," * 900_000 + b"{}]}"
    forgery.start_from(b'{"growth":{"groups":{"g":%s}}}\n' % promises)


def an_event_beyond_the_limit(forgery):
    forgery.write(forgery.records)
    with tampering(forgery.path) as db:
        db.execute("UPDATE events SET body = zeroblob(20 << 20) WHERE seq = 1")


def an_event_with_a_million_mistakes(forgery):
    first = forgery.incident.first(ScaleUpDecided).seq
    body = b'{"pods":[' + b"{}," * 900_000 + b"{}]}"
    forgery.edit(ScaleUpDecided, lambda r: replace(r, body=body) if r.seq == first else r)


def a_type_that_names_a_function(forgery):
    forgery.edit(ControllerStarted, lambda record: replace(record, type="os.system"))


def a_reason_that_names_a_function(forgery):
    forgery.set(PromiseBroken, cause={"code": "os.system", "command": "touch ran"})


def reasons_nested_without_end(forgery):
    reason = {"code": "NoMachineYet", "error": ""}
    for _ in range(190):
        reason = {"code": "TimedOut", "waiting_for": reason}
    forgery.set(PromiseBroken, cause=reason)


def pods_without_their_shape(forgery):
    forgery.set(Pod, shape="absent")


def a_probe_for_no_pod(forgery):
    forgery.set(
        ScaleUpDecided, nodes=[], motive={"code": "SchedulerDisagrees", "node": "", "message": ""}
    )


def a_promise_for_no_group(forgery):
    forgery.set(ScaleUpDecided, group="")


def a_billion_vacancies(forgery):
    intent = forgery.incident.first(ScaleUpDecided)
    adopted = CapacityAdopted(intent.event.group, (), 10**9, intent.event.deadline)
    forgery.incident.forged(forgery.path, {intent.seq: adopted})


def a_billion_replicas(forgery):
    forgery.set(Group, replicas=10**9, maximum=10**9)


def a_surge_that_is_no_number(forgery):
    forgery.set(Group, max_surge="many")


def the_end_of_time(forgery):
    forgery.set(PassPlanned, now="9999-12-31T23:59:59Z")


def a_silence_of_centuries(forgery):
    *earlier, last = forgery.records
    forgery.write([*earlier, replace(last, time=last.time + timedelta(days=300 * 365))])


def hostile_names(forgery):
    def renamed(record):
        quoted = json.dumps(HOSTILE)[1:-1].encode()
        subjects = tuple(name.replace("secret-demand", HOSTILE) for name in record.subjects)
        body = record.body.replace(b"secret-demand", quoted)
        return replace(record, subjects=subjects, body=body)

    forgery.write(map(renamed, forgery.records))


def settings_that_name_files(forgery):
    # To open a pipe that nobody writes to is to hang.
    os.mkfifo(trap := forgery.path.with_name("trap"))
    started = json.loads(forgery.records[0].body)["settings"]
    files = dict.fromkeys(("store", "kubeconfig", "cloud_config"), str(trap))
    forgery.set(ControllerStarted, settings=started | files)


REFUSED = {
    damaged_pages: "is damaged",
    a_view_in_place_of_a_table: "forged.db is",
    a_checkpoint_of_16_gib: "the checkpoint at event 80",
    a_checkpoint_of_too_many_values: "more than 8,000,000 values",
    a_checkpoint_with_a_million_mistakes: "a checkpoint is malformed",
    an_event_beyond_the_limit: "larger than the format allows",
    an_event_with_a_million_mistakes: "a ScaleUpDecided event is malformed",
    a_type_that_names_a_function: "'os.system' version 1 is unknown",
    a_reason_that_names_a_function: "unknown reason 'os.system'",
    pods_without_their_shape: "comes before its shape",
    a_probe_for_no_pod: "does not follow from the events before it",
}
MERELY_STRANGE = (
    reasons_nested_without_end,
    a_promise_for_no_group,
    a_billion_vacancies,
    a_billion_replicas,
    a_surge_that_is_no_number,
    the_end_of_time,
    a_silence_of_centuries,
    hostile_names,
)


@pytest.fixture
def answers(incident, tmp_path):
    def of(forge):
        forge(Forgery(incident, path := tmp_path / "forged.db"))
        before = path.read_bytes()
        results = {each: capped(tmp_path, *each.split(), f"--store={path}") for each in COMMANDS}
        for command, result in results.items():
            text = result.out + result.err
            assert result.code in (0, 1), (command, result.code, text[-500:])
            assert "Traceback" not in text, (command, text[-1500:])
            assert not re.search("[\x1b\x07\u202e]", text), command
            assert result.code == 0 or text.strip(), command
        assert path.read_bytes() == before
        made = {"stdout", "stderr", "forged.db", "export.db", "report.html", "trap"}
        assert {file.name for file in tmp_path.iterdir()} <= made
        return results

    return of


@pytest.mark.parametrize("forge", REFUSED)
def test_a_bad_log_is_refused_in_a_line_by_whatever_needs_the_bad_part(answers, forge):
    results = answers(forge)
    for command in ("replay", "replay --simulate", "verify", *COMMANDS[-2:]):
        result = results[command]
        assert result.code == 1, command
        assert len(result.out + result.err) < 1000, command
    [line] = results[COMMANDS[-1]].err.splitlines()
    assert REFUSED[forge] in line


@pytest.mark.parametrize("forge", MERELY_STRANGE)
def test_a_strange_log_gets_an_answer_or_a_refusal_from_every_command(answers, forge, tmp_path):
    answers(forge)
    if (page := tmp_path / "report.html").exists():
        assert "<img src=x" not in page.read_text()


def test_files_that_a_log_names_are_not_opened(answers):
    results = answers(settings_that_name_files)
    # Other flags make a difference, and that is a finding.
    assert {command for command, result in results.items() if result.code} <= {COMMANDS[4]}
