from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

from controller.audit.replay import BEYOND_THE_PLANNER, replay
from controller.audit.what_if import comparison
from controller.model.events.lifecycle import ControllerStarted, PassPlanned
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.settings import Settings
from controller.runtime.build import build
from store.reader import LogReader
from tests.audit.incident import flag, group
from tests.world import minutes

SCALING_FLAGS = [
    name
    for section in Settings.__bases__
    if section.__module__.endswith(("scale_up", "scale_down"))
    for name in section.model_fields
]


def capacity_changes(result):
    return [each for each in result.json["differences"] if each["changes_capacity"]]


def built_by(incident, name, **settings):
    started = incident.first(ControllerStarted)
    recorded = started.event.settings.model_copy(update=settings)
    return {started.seq: ControllerStarted(name, recorded)}


def test_a_log_replays_whole_or_in_a_window(ask, incident):
    result = ask("replay", "-o", "json")
    assert (result.code, result.json["identical"]) == (0, True)
    assert result.json["passes"] == len(incident.find(PassPlanned))
    since = incident.first(RemovalDecided).time
    later = [entry for entry in incident.find(PassPlanned) if entry.time >= since]
    part = ask("replay", "--since", since.isoformat(), "-o", "json")
    assert (part.code, part.json["passes"]) == (0, len(later))


def test_the_first_divergence_is_reported(ask, incident, tmp_path):
    forged = {e.seq: replace(e.event, replicas_after=5) for e in incident.find(ScaleUpDecided)}
    path = incident.forged(tmp_path / "forged.db", forged | built_by(incident, build()))
    result = ask("replay", store=path)
    assert result.code == 1
    assert f"diverges at event #{min(forged)}," in result.out
    assert "replicas_after was 5 and is now 2" in result.out


def test_other_flags_show_the_removal_that_would_not_have_been(ask, incident):
    removal = incident.first(RemovalDecided, group=group("demand"))
    result = ask("replay", "--scale-down-min-node-age", "30m", "-o", "json")
    [change] = capacity_changes(result)
    assert (result.code, result.json["differences"][0]) == (1, change)
    assert change["recorded"]["seq"] == removal.seq
    assert change["replayed"]["data"]["reason"]["code"] == "NodeTooYoung"
    text = ask("replay", "--scale-down-min-node-age=30m").out
    assert "With --scale-down-min-node-age=30m (recorded: 0s)" in text
    assert "judged against the state as recorded" in text


def test_a_decision_between_recorded_passes_is_found_once_and_at_its_time(ask, incident):
    removal = incident.first(RemovalDecided, group=group("demand"))
    [change] = ask("replay", "--scale-down-unneeded-time=3m", "-o", "json").json["differences"]
    assert (change["replayed"]["type"], change["recorded"]["seq"]) == (
        "RemovalDecided",
        removal.seq,
    )
    assert change["time"][:16] == flag(removal.time - minutes(7))[:16]


def test_a_removal_is_listed_though_only_the_start_of_its_timer_differs(ask, day):
    # The node is 63 minutes old when it falls idle, and 73 when it is removed.
    flags = "--since=11:30", "--scale-down-min-node-age=69m"
    result = ask("replay", *flags, "-o", "json", store=day.store)
    [change] = capacity_changes(result)
    assert (change["recorded"]["type"], change["time"][11:16]) == ("RemovalDecided", "12:10")
    assert "may go at 2026-01-05 12:16:00 UTC" in change["replayed"]["summary"]


@pytest.mark.virtual_time
async def test_a_node_that_only_the_other_flags_find_unneeded_is_listed_as_removed(
    world, autoscaler
):
    await world.add_group("a", replicas=1)
    await autoscaler.start(scale_down_min_node_age="100h")
    await autoscaler.run_for(minutes(15))
    await world.add_group("news-at-the-end-of-the-log")
    await autoscaler.run_for(minutes(1))

    def amend(settings):
        return settings.model_copy(update={"scale_down_min_node_age": minutes(0)})

    with LogReader(autoscaler.store) as log:
        removal, finding = replay(log, amend=amend).differences
    assert (removal.recorded, type(removal.replayed)) == (None, RemovalDecided)
    assert removal.time - finding.time == minutes(10)


def test_a_decision_that_was_never_made_is_found(ask, incident):
    until = flag(incident.first(RemovalDecided, group=group("demand")).time - minutes(1))
    result = ask("replay", "--scale-down-unneeded-time=3m", "--until", until, "-o", "json")
    [change] = capacity_changes(result)
    assert (change["recorded"], change["replayed"]["type"]) == (None, "RemovalDecided")


def test_a_scale_up_is_shown_beside_what_would_have_replaced_it(ask, incident):
    first, second = capacity_changes(ask("replay", "--max-nodes-total=2", "-o", "json"))[:2]
    assert first["recorded"]["seq"] == incident.first(ScaleUpDecided).seq
    assert first["replayed"]["data"]["replicas_after"] == 1
    assert second["time"] > first["time"]


def test_a_flag_that_changes_no_decision_gives_no_difference(ask):
    result = ask("replay", "--max-nodes-total=100", "--scale-down-min-node-age=3m")
    assert result.code == 0
    assert "no decision would have differed" in result.out


def test_a_shorter_provision_time_brings_the_fall_back_forward_as_the_simulation_does(
    ask, incident
):
    fallback = incident.find(ScaleUpDecided)[1]
    what_if = "--max-node-provision-time=2m", "--until", flag(fallback.time + minutes(3)), "-ojson"
    result = ask("replay", *what_if)
    [change] = [c for c in capacity_changes(result) if c["replayed"]["type"] == "ScaleUpDecided"]
    sooner = fallback.time - datetime.fromisoformat(change["time"])
    assert (result.code, change["recorded"]["seq"]) == (1, fallback.seq)
    assert round(sooner / minutes(1)) == 3

    runs = ask("replay", "--simulate", *what_if).json
    saved = runs["unchanged"]["pod_wait_seconds"] - runs["changed"]["pod_wait_seconds"]
    assert saved == pytest.approx(len(fallback.event.pods) * sooner.total_seconds(), abs=10)


@pytest.mark.parametrize(
    ("other", "differs"),
    [
        ("--max-node-provision-time=20m", "PromiseBroken"),
        ("--initial-node-group-backoff-duration=1m", "GroupAssessed"),
    ],
)
def test_deadlines_and_backoff_follow_the_other_flags(ask, other, differs):
    found = ask("replay", other, "-o", "json").json["differences"]
    assert differs in {each["recorded"]["type"] for each in found if each["recorded"]}


def test_a_flag_that_the_log_has_fixed_is_not_said_to_change_nothing(ask):
    result = ask("replay", "--max-pod-eviction-time=1s")
    assert (result.code, "no decision would" in result.out) == (1, False)
    assert "cannot tell what --max-pod-eviction-time would have changed" in result.out
    found = ask("replay", "--max-pod-eviction-time=1s", "-o", "json").json
    assert (found["identical"], found["unjudged"]) == (False, ["--max-pod-eviction-time"])


def test_every_flag_of_scaling_is_read_by_the_planner_or_known_to_be_beyond_it():
    root = Path(comparison.__file__).parents[2]
    source = "".join(p.read_text() for d in ("planning", "state") for p in (root / d).rglob("*.py"))
    assert {name for name in SCALING_FLAGS if name not in source} <= set(BEYOND_THE_PLANNER)
    assert set(BEYOND_THE_PLANNER) <= Settings.model_fields.keys()


def test_the_planner_is_asked_a_bounded_number_of_times(ask, monkeypatch):
    monkeypatch.setattr(comparison, "MOST_PROBES", 2)
    assert 0 < ask("replay", "--max-nodes-total=100", "-o", "json").json["probes"] <= 5


def test_an_older_build_replays_and_its_differences_are_put_down_to_it(ask, incident, tmp_path):
    same = ask("replay", store=incident.forged(tmp_path / "a.db", built_by(incident, "0.0.1")))
    assert same.code == 0
    # To this build, it is as if the older one had ignored a setting.
    lax = built_by(incident, "0.0.1", scale_down_min_node_age=minutes(30))
    result = ask("replay", "-o", "json", store=incident.forged(tmp_path / "b.db", lax))
    assert (result.code, result.json["divergence"]) == (1, None)
    assert (result.json["other_builds"], result.json["flags"]) == (["0.0.1"], {})
    assert [change["build"] for change in capacity_changes(result)] == ["0.0.1"]


def test_a_mistyped_flag_of_run_gets_the_nearest(ask):
    result = ask("replay", "--scale-down-min-nod-age=1m")
    assert result.code == 2
    assert "--scale-down-min-node-age" in result.err
