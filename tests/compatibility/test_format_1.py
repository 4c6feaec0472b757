"""Logs that the first release wrote, on both back ends.

The day is the log of `capstan demo`, and answers.json.xz is what that release said about it.
fields.txt lists the types that any of its logs can hold.
"""

import asyncio
import json
import lzma
from functools import partial

import pytest

from controller.model.events.lifecycle import ControllerStarted
from controller.model.upgrades import EVENT_UPGRADES
from controller.runtime.journal import Journal
from controller.simulation.virtual_time import VirtualClock
from store.locations import is_database, writer_at
from tests.compatibility.fields import stored_names
from tests.compatibility.released import FORMAT_1, ask, the_day

EVENTS = 388
UPGRADED_IN_LEDGER = {
    "Ledger": ("Ledger", {"removals"}, {"changes", "shrinkage"}),
    "Growth": ("Growth", {"verdicts"}, {"answers"}),
    "GroupRecord": ("GroupRecord", {"resize"}, set()),
    "Resize": ("Launch", set(), {"writing"}),
    "Removals": ("Shrinkage", {"under_way", "chores", "tidied"}, {"traces_cleared"}),
    "Removal": ("Removal", {"peers"}, set()),
    "ShrinkRecord": ("ShrinkRecord", {"wrong_machine"}, set()),
    "Chore": ("Cleanup", set(), set()),
    "Verdict": ("Answer", set(), set()),
    "Unhelpful": ("UnsuitableNode", set(), set()),
}
"""Each type's name today, and the fields that the upgrade of a checkpoint drops and adds."""
ANSWERS = json.loads(lzma.decompress((FORMAT_1 / "answers.json.xz").read_bytes()))


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    return the_day(request.param, request)


@pytest.fixture
def answer(store, capsys):
    return partial(ask, capsys, store)


def known_part(today, before):
    """Without the fields that have been added since."""
    if isinstance(today, dict) and isinstance(before, dict):
        return {key: known_part(today[key], before[key]) for key in today if key in before}
    if isinstance(today, list) and isinstance(before, list) and len(today) == len(before):
        return list(map(known_part, today, before))
    return today


def test_its_history_reads_as_it_did(answer):
    found = answer("history", "--observations", "--steps", "--limit=0")
    assert known_part(found, ANSWERS["history"]) == ANSWERS["history"]


def test_why_answers_as_it_did_about_everything_in_it(answer, store):
    for question, before in ANSWERS["why"]:
        found = known_part(answer(*question), before)
        if before.get("template"):
            # That release named the node that it had learned from, not the planner's source.
            found["template"]["source"] = before["template"]["source"]
        if is_database(store) and len(question) == 2:
            # A database looks as if its controller still ran, so the answer is dated today.
            found["at"] = before["at"]
        assert found == before, question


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


def test_a_controller_continues_it(store, answer):
    async def start():
        async with writer_at(store) as writer:
            journal = await Journal.restore(writer, VirtualClock())
            await journal.record([ControllerStarted("next", journal.state.ledger.settings)])

    asyncio.run(start())
    assert answer("verify")["sound"]
    assert answer("verify")["events"] > EVENTS


def test_every_type_still_accepts_what_it_was_written_with():
    today, broken = stored_names(), []
    for line in (FORMAT_1 / "fields.txt").read_text().splitlines():
        name, _, fields = line.partition(":")
        name, dropped, added = UPGRADED_IN_LEDGER.get(name, (name, set(), set()))
        written = set(fields.split()) - dropped | added
        accepted, needed = today.get(name, (None, None))
        is_upgraded = (name, 1) in EVENT_UPGRADES
        if not is_upgraded and not (accepted is not None and needed <= written <= accepted):
            broken.append(name)
    assert not broken, "Give each new field a default, or add an upgrade: see docs/architecture.md."
