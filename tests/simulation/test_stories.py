"""Each scenario of the demo reads as it did, and shows what its summary promises."""

import re
from datetime import timedelta
from pathlib import Path

import pytest

from controller.model.events.lifecycle import ControllerStarted
from controller.model.events.promises import (
    CapacityAdopted,
    NodeArrived,
    NodeDidNotHelp,
    PromiseBroken,
)
from controller.model.events.removal import DeletionStuck, MachineRemoved
from controller.model.events.replacement import ReplacementDecided
from controller.model.events.scale_up import DuplicateSuppressed, ScaleUpDecided, ScaleUpDeclined
from controller.model.facts.groups import Group
from controller.model.facts.nodes import Node
from controller.model.reasons.templates import FromDeclaration, FromFallbackNode, FromLearnedShape
from controller.simulation.stories.catalog import STORIES
from tests.demo import play
from tests.golden import check_golden
from tests.world import name_of

TRANSCRIPTS = Path(__file__).parent / "transcripts"


def transcript(printed):
    """Unwrapped, and with IDs and random names numbered, so that only the story matters."""
    text = re.sub(r"(?<=\S)\n {9,}", " ", printed)
    for pattern, form in ((r" +#\d+", " #{}"), (r"-[b-df-hj-np-tv-xz24-9]{5}\b", "-{}")):
        numbers = {found: n for n, found in enumerate(_distinct(pattern, text), 1)}
        text = re.sub(pattern, lambda m, n=numbers, f=form: f.format(n[m[0].strip()]), text)
    return text


def _distinct(pattern, text):
    return dict.fromkeys(found.strip() for found in re.findall(pattern, text))


def bought(played):
    return [(name_of(each.group), len(each.nodes)) for each in played.events(ScaleUpDecided)]


def sources(played):
    return [type(each.template_source) for each in played.events(ScaleUpDecided)]


def a_whole_day(played):
    burst = played.entries(ScaleUpDecided)[0]
    restart = played.entries(ControllerStarted)[1]
    assert bought(played) == [("web", 2), ("spot", 1), ("on-demand", 1), ("spot", 1)]
    [back] = played.events(ReplacementDecided)
    assert (back.motive.bill.before, back.motive.bill.after) == (0.17, 0.05)
    assert any(
        entry.seq > restart.seq and entry.event.decision == burst.seq
        for entry in played.entries(DuplicateSuppressed)
    )
    [broken] = played.events(PromiseBroken)
    assert "The instance is pending" in broken.describe()
    assert [name_of(each.group) for each in played.events(CapacityAdopted)] == ["web"] * 4
    assert all("backup" in each.describe() for each in played.events(DeletionStuck))
    assert len(played.events(DeletionStuck)) == 2
    removed = [name_of(each.group) for each in played.events(MachineRemoved)]
    assert removed == ["spot", "on-demand", "spot", "web", "web"]
    replicas = {name_of(group.key): group.replicas for group in played.events(Group)}
    assert replicas == {"web": 2, "spot": 0, "on-demand": 0}


def one_node_comes_and_goes(played):
    assert bought(played) == [("workers", 1)]
    assert [e.node for e in played.events(MachineRemoved)] == [played.events(NodeArrived)[0].node]


def only_the_large_group_grows(played):
    assert bought(played) == [("large", 1)]
    [rejected] = played.events(ScaleUpDecided)[0].rejected
    assert "small" in rejected.explain() and "cpu" in rejected.explain()


def it_grows_only_with_the_flag(played):
    declined, restart = played.entries(ScaleUpDeclined)[0], played.entries(ControllerStarted)[1]
    assert declined.seq < restart.seq < played.entries(ScaleUpDecided)[0].seq
    assert sources(played) == [FromFallbackNode]


def the_declaration_finds_the_group(played):
    assert (bought(played), sources(played)) == ([("arm", 1)], [FromDeclaration])
    assert "team" in played.events(ScaleUpDeclined)[-1].describe()


def the_declaration_beats_the_live_node(played):
    assert (bought(played), sources(played)) == ([("workers", 1)], [FromDeclaration])


def the_lesson_lasts(played):
    assert bought(played) == [("small", 1), ("large", 1), ("large", 1)]
    assert len(played.events(NodeDidNotHelp)) == 1
    assert sources(played)[-1] is FromLearnedShape


def one_node_is_waited_for(at_least):
    def check(played):
        ready = next(entry for entry in played.entries(Node) if entry.event.ready)
        assert [nodes for _, nodes in bought(played)] == [1]
        assert played.entries(NodeArrived)[0].time - ready.time >= at_least

    return check


def the_next_group_grows_within_30_seconds(played):
    asked, fell_back = played.entries(ScaleUpDecided)
    assert bought(played) == [("spot", 1), ("on-demand", 1)]
    assert fell_back.time - asked.time < timedelta(seconds=30)


def the_node_is_bought_before_the_machine_goes(played):
    [arrived], [removed] = played.entries(NodeArrived), played.entries(MachineRemoved)
    assert arrived.time + timedelta(minutes=10) < removed.time


PROMISES = {
    "day": a_whole_day,
    "one-pod": one_node_comes_and_goes,
    "stock-out": the_next_group_grows_within_30_seconds,
    "reclaimed": the_node_is_bought_before_the_machine_goes,
    "good-sample": only_the_large_group_grows,
    "cordoned-group": it_grows_only_with_the_flag,
    "critical-daemon-set": only_the_large_group_grows,
    "force-ds": only_the_large_group_grows,
    "from-zero": the_declaration_finds_the_group,
    "declared": the_declaration_beats_the_live_node,
    "learned-shape": the_lesson_lasts,
    "boot-taint": one_node_is_waited_for(timedelta(seconds=39)),
    "late-gpu": one_node_is_waited_for(timedelta(seconds=299)),
}


@pytest.mark.parametrize("name", STORIES)
def test_a_scenario_shows_what_its_summary_promises(name, request, tmp_path):
    played = request.getfixturevalue("day") if name == "day" else play(tmp_path, name)
    PROMISES[name](played)
    check_golden(TRANSCRIPTS / f"{name}.txt", transcript(played.printed))
