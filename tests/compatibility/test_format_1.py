"""The first release wrote the files in format1/. Never regenerate them.

day.sqlite is the log of `capstan demo`. fields.txt lists the types that any log of it can hold.
"""

import json
import shutil
from pathlib import Path

import pytest

from controller.cli.main import main
from controller.model.codec import UPGRADES
from controller.model.events.lifecycle import ControllerStarted
from controller.runtime.journal import Journal
from controller.simulation.virtual_time import VirtualClock
from store.reader import LogReader
from store.writer import LogWriter
from tests.compatibility.fields import stored_names

FORMAT_1 = Path(__file__).with_name("format1")
EVENTS = 388


@pytest.fixture
def log(tmp_path):
    return shutil.copy(FORMAT_1 / "day.sqlite", tmp_path / "capstan.db")


@pytest.fixture
def answer(log, capsys):
    def run(*args):
        main([*args, f"--store={log}", "--output=json"])
        return json.loads(capsys.readouterr().out)

    return run


def test_it_verifies_and_every_event_and_checkpoint_folds(answer):
    whole = {"sound": True, "events": EVENTS, "folded": EVENTS, "checkpoints": 3}
    assert whole.items() <= answer("verify").items()


def test_its_history_is_whole_and_can_be_filtered(answer):
    everything = answer("history", "--observations", "--steps", "--limit=0")["events"]
    assert [event["seq"] for event in everything] == list(range(1, EVENTS + 1))
    (scale_up,) = answer("history", "--group=spot", "--kind=ScaleUpDecided")["events"]
    assert scale_up["seq"] == 83


def test_it_says_why_a_pod_waited(answer):
    found = answer("why", "pod/default/report-54adfe1c-mjvpg")
    assert found["status"] == "gone"
    assert {83, 96} <= {event["decision"] for event in found["chain"]}


def test_it_replays_though_another_build_may_decide_otherwise(answer):
    found = answer("replay")
    assert (found["through"], found["passes"]) == (EVENTS, 44)
    assert found["identical"] or found["other_builds"]


async def test_a_controller_continues_it(log):
    async with LogWriter(log) as writer:
        journal = await Journal.restore(writer, VirtualClock())
        await journal.record([ControllerStarted("next", journal.state.ledger.settings)])
    with LogReader(log) as reader:
        assert reader.verify().problem is None
        assert reader.head.seq > EVENTS


def test_every_type_still_accepts_what_it_was_written_with():
    today, broken = stored_names(), []
    for line in (FORMAT_1 / "fields.txt").read_text().splitlines():
        name, _, fields = line.partition(":")
        written = set(fields.split())
        accepted, needed = today.get(name, (None, None))
        is_upgraded = (name, 1) in UPGRADES
        if not is_upgraded and not (accepted is not None and needed <= written <= accepted):
            broken.append(name)
    assert not broken, "Give each new field a default, or add an upgrade: see docs/architecture.md."
