import asyncio
import json
from dataclasses import replace
from datetime import timedelta

import pytest

from controller.model.event import Fact, Gone
from controller.model.events.promises import NodeArrived, PromiseBroken
from controller.model.events.removal import RemovalDecided, RemovalStepTaken
from controller.model.events.scale_up import ScaleUpDecided
from controller.runtime.records import to_records
from controller.state.view import View
from store.drivers import InlineDriver
from store.writer import LogWriter
from tests.audit.incident import flag, group


@pytest.fixture
def listed(ask):
    return lambda *args: [e["seq"] for e in ask("history", "-o", "json", *args).json["events"]]


def seqs(entries):
    return [entry.seq for entry in entries]


def test_the_three_formats_show_the_same_decisions(ask, incident):
    events = ask("history", "-o", "json").json["events"]
    assert [*map(json.loads, ask("history", "-ojsonl").out.splitlines())] == events
    lines = ask("history").out.partition("\nRollouts:")[0].splitlines()
    assert [line.split()[1] for line in lines] == [f"#{event['seq']}" for event in events]
    assert not any(isinstance(incident.entries[e["seq"] - 1].event, Fact | Gone) for e in events)
    assert [*events[0]] == [
        "seq",
        "time",
        "decision",
        "kind",
        "type",
        "subjects",
        "summary",
        "data",
    ]


def test_filters_narrow_together_and_widen_when_repeated(listed, incident):
    failed, fallback = seqs(incident.find(ScaleUpDecided))
    arrival = incident.first(NodeArrived)
    pod = incident.first(ScaleUpDecided).event.pods[0].key
    assert listed("--kind=scale-up") == [failed, fallback]
    assert listed("--kind=scale-up", "--group=secret-spot") == [failed]
    assert (
        listed("--kind=scale-up", "--group=secret-spot", "--group", "secret-demand")[1] == fallback
    )
    assert listed("--kind=scaleupdecided", "--pod", pod) == [failed, fallback]
    assert listed("--kind=scale-up", "--pod=secret-giant") == []
    assert listed("--kind=scale-up", "--workload=default/secret-shop") == [failed, fallback]
    assert listed("--kind=scale-up", "--workload=deploy/secret-shop") == [failed, fallback]
    assert listed("--kind=promise", "--node", arrival.event.node) == [arrival.seq]
    assert listed("--kind=scale-up", "-n", "default") == [failed, fallback]
    assert listed("--namespace=elsewhere") == []


def test_routine_steps_are_left_to_the_story_unless_asked_for(ask, listed, incident):
    steps = set(seqs(incident.find(RemovalStepTaken)))
    removal = incident.first(RemovalDecided).seq
    assert removal in listed()
    assert not steps & {*listed(), *listed("--kind=removal")}
    assert listed("--limit=12") == listed()[-12:]
    for flags in (["--steps"], ["--kind=step"], ["--kind=removal", "--steps"]):
        assert steps <= set(listed("--limit=0", *flags))
    assert f"Removal #{removal}, delete:" in ask("history", removal).out


def test_a_window_includes_both_of_its_ends(listed, incident):
    failed, fallback = incident.find(ScaleUpDecided)
    assert listed("--kind=scale-up", "--since", flag(fallback.time)) == [fallback.seq]
    assert listed("--kind=scale-up", "--until", flag(failed.time)) == [failed.seq]


def test_last_night_is_a_window_even_if_the_log_began_during_it(listed):
    assert listed("--since=22:00", "--until=06:00") == listed()


def test_an_assumed_zone_is_stated_beside_the_result(ask):
    result = ask("history", "--since=2026-01-05 00:07", "-o", "json")
    assert "has no zone; taking it as 2026-01-05 00:07:00 UTC" in result.err
    assert result.json["events"]


def test_observations_come_on_request_and_a_limit_keeps_the_latest(ask, listed, incident):
    assert listed("--observations", "--limit=0") == seqs(incident.entries)
    result = ask("history", "--observations", "--limit=3", "-o", "json")
    assert [event["seq"] for event in result.json["events"]] == seqs(incident.entries[-3:])
    assert (result.json["more"], "--limit" in result.err) == (True, True)


def test_one_decision_has_its_evidence_rejected_options_steps_and_outcome(ask, incident):
    failed, fallback = incident.find(ScaleUpDecided)
    text = ask("history", f"#{fallback.seq}").out
    pod = fallback.event.pods[0]
    assert "Outcome: 2 nodes usable after 1m40s" in text
    assert f"{pod.key}, seen pending in #{pod.observed}" in text
    assert "- secret-spot: it is backing off" in text
    assert "Set replicas of secret-demand to 2" in text
    story = ask("history", incident.first(PromiseBroken).seq, "-o", "json").json
    assert story["story"][0]["seq"] == failed.seq
    assert story["outcome"].startswith("failed after 5m")
    removal = incident.first(RemovalDecided, group=group("demand"))
    assert "Outcome: 2 Machines gone after" in ask("history", removal.seq).out


def test_every_type_of_event_can_be_shown_in_full(ask, incident):
    for kind, seq in {type(entry.event): entry.seq for entry in incident.entries}.items():
        assert ask("history", seq).out.startswith(f"#{seq}  {kind.__name__}  2026")


def test_following_prints_each_event_once_as_it_is_written(ask, incident, tmp_path, monkeypatch):
    path, last = incident.forged(tmp_path / "live.db", {}), incident.entries[-1]
    news = [replace(incident.first(NodeArrived), seq=last.seq + n, time=last.time) for n in (1, 2)]
    expected = [incident.find(NodeArrived)[-1].seq, *seqs(news)]

    async def append(entry):
        async with LogWriter(path, driver=InlineDriver()) as log:
            await log.append(to_records([entry], View(), log.log_id))

    def meanwhile(seconds):
        if not news:
            raise KeyboardInterrupt
        asyncio.run(append(news.pop(0)))

    monkeypatch.setattr("time.sleep", meanwhile)
    result = ask("history", "-f", "--limit=1", "--kind=NodeArrived", "-o", "jsonl", store=path)
    assert [json.loads(line)["seq"] for line in result.out.splitlines()] == expected


def test_a_rollout_is_shown_with_the_nodes_that_it_replaced(ask, day):
    def rollouts(*flags):
        return ask("history", "-o", "json", *flags, store=day.store).json["rollouts"]

    [whole] = rollouts("--since=13:55", "--until=15:00")
    assert (whole["began"][11:16], whole["ended"][11:16]) == ("14:00", "14:04")
    assert (whole["group"], len(whole["replaced"])) == ("MachineDeployment/default/web", 4)
    [part] = rollouts("--since=14:02", "--until=14:03")
    assert (part["began"], part["ended"]) == (None, None)
    assert part["replaced"] == whole["replaced"][1:2]
    assert rollouts("--limit=0") == rollouts("--node", whole["replaced"][0]) == [whole]
    assert rollouts("--since=15:00") == rollouts("--group=spot") == []
    assert "4 nodes replaced (web-" in ask("history", "--group=web", store=day.store).out


def test_a_window_without_events_shows_what_was_still_open(ask, day):
    window = "--since=19:25", "--until=19:55"
    found = ask("history", *window, "-o", "json", store=day.store).json
    assert found["events"] == []
    assert [each["type"] for each in found["open"]] == ["RemovalDecided", *["DeletionStuck"] * 2]
    assert ask("history", *window, store=day.store).out.count("has been stuck for") == 2
    assert ask("history", *window, "--group=spot", store=day.store).out == ""


def test_a_promise_a_backoff_and_a_waiting_pod_are_open_until_they_end(ask, incident):
    def still_open(entry):
        since = flag(entry.time + timedelta(seconds=30))
        return {each["type"] for each in ask("history", "--since", since, "-ojson").json["open"]}

    assert still_open(incident.first(ScaleUpDecided)) >= {"ScaleUpDecided", "ScaleUpDeclined"}
    assert "GroupAssessed" in still_open(incident.first(PromiseBroken))
    assert still_open(incident.entries[-1]) == {"ScaleUpDeclined"}
