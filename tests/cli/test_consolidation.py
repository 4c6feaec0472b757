"""What the commands that read a log say about costs and replacements."""

import json

import pytest

from controller.audit.why import costs
from controller.model.events.removal import MachineRemoved, RemovalDecided
from controller.model.events.replacement import ReplacementDecided, ReplacementUndone
from controller.model.facts.nodes import Node
from controller.model.facts.prices import Prices
from controller.model.money import ASSUMPTION
from tests.audit.consolidated import PRICES
from tests.audit.incident import flag
from tests.cli.test_report import content
from tests.demo import Played
from tests.world import minutes

OLD, NEW = PRICES["old"], PRICES["new"]


@pytest.fixture
def why(ask):
    def answer(played, subject, *flags):
        result = ask("why", subject, "-o", "json", *flags, store=played.store)
        assert result.code == 0, result.err
        return result.json

    return answer


@pytest.fixture
def plans(consolidated):
    undone, probe, done, emptying = consolidated.entries(ReplacementDecided)
    return {"undone": undone, "probe": probe, "done": done, "emptying": emptying}


@pytest.fixture
def dear_node(wasteful):
    return f"node/{wasteful.events(Node)[0].key}"


def story(ask, played, entry):
    return ask("history", entry.seq, "-o", "json", store=played.store).json


def arrival(found):
    [node] = [each["data"]["node"] for each in found["story"] if each["type"] == "NodeArrived"]
    return f"node/{node}"


def test_each_replacement_has_its_own_steps_and_outcome(ask, consolidated, plans):
    stories = {name: story(ask, consolidated, entry) for name, entry in plans.items()}
    outcomes = {name: found["outcome"].partition(", with ") for name, found in stories.items()}
    assert {name: lead.partition(" after")[0] for name, (lead, _, _) in outcomes.items()} == {
        "undone": "given up",
        "probe": "done",
        "done": "done",
        "emptying": "done",
    }
    assert "0 of 3 old nodes gone, because the provider" in outcomes["undone"][2]
    assert outcomes["probe"][2] == "1 of 1 new node usable"
    assert outcomes["done"][2] == "1 of 1 new node usable and 3 of 3 old nodes gone"
    assert outcomes["emptying"][2] == "2 of 2 old nodes gone"
    seqs = [each["seq"] for found in stories.values() for each in found["story"]]
    assert len(seqs) == len(set(seqs))


def test_old_and_new_nodes_pods_and_groups_give_the_prices(ask, why, consolidated, plans):
    done = plans["done"]
    victim = done.event.victims[-1]
    new = arrival(story(ask, consolidated, done))
    subjects = [f"node/{victim.node}", f"machine/{victim.machine}", f"pod/{victim.moves[0].pod}"]
    for subject in [*subjects, new, "group/old", "group/new"]:
        found = why(consolidated, subject)
        bill = found["replacement"]["bill"]
        assert found["replacement"]["id"] == done.seq, subject
        assert (bill["before"], bill["after"]) == (pytest.approx(3 * OLD), NEW)
        assert found["summary"].count("at 0.4321 in place of 3 nodes at 3.704 an hour") == 1
        assert done.seq in [each["seq"] for each in found["chain"]]


def test_a_node_says_how_far_its_replacement_has_got(why, consolidated, plans):
    node = f"node/{plans['done'].event.victims[-1].node}"
    [undone], gone = consolidated.entries(ReplacementUndone), consolidated.entries(MachineRemoved)
    first_gone = next(entry for entry in gone if entry.event.node)

    found = why(consolidated, node, "--at", flag(undone.time + minutes(1)))
    assert found["status"] == "kept"
    assert "given up after 15s" in found["summary"] and "OutOfStock" in found["summary"]
    assert "fleet/new: it is backing off" in found["cost"]["summary"]
    found = why(consolidated, node, "--at", flag(first_gone.time))
    assert found["replacement"]["outcome"] == (
        "under way; so far 1 of 1 new node usable and 1 of 3 old nodes gone"
    )


def test_the_node_of_a_probe_says_so(ask, why, consolidated, plans):
    found = why(consolidated, arrival(story(ask, consolidated, plans["probe"])))
    assert found["replacement"]["motive"]["code"] == "ProbesStock"
    assert "set out to probe" in found["summary"]


def test_a_dear_node_says_what_would_replace_it_and_what_is_in_the_way(why, wasteful, dear_node):
    cost = why(wasteful, dear_node)["cost"]
    assert (cost["price"], cost["assumed"], cost["no_price"]) == (OLD, False, None)
    assert cost["savings"] == {
        "hourly": pytest.approx(3 * OLD - 2 * NEW),
        "evictions": 3,
        "assumed": False,
    }
    assert cost["prospect"]["code"] == "WouldBeReplaced"
    assert "at 0.4321 in place of 1 node at 1.234" in cost["summary"]
    assert "consolidation is off for its group. Set --consolidate" in cost["summary"]


def test_a_large_cluster_is_weighed_only_on_request(why, wasteful, dear_node, monkeypatch):
    monkeypatch.setattr(costs, "MOST_NODES_WEIGHED", 2)
    cost = why(wasteful, dear_node)["cost"]
    assert (cost["price"], cost["prospect"]) == (OLD, None)
    assert "--weigh" in cost["summary"]
    assert why(wasteful, dear_node, "--weigh")["cost"]["prospect"]["code"] == "WouldBeReplaced"


def test_an_error_in_weighing_costs_only_that_sentence(why, wasteful, dear_node, monkeypatch):
    monkeypatch.setattr(costs, "node_prospect", lambda *_: 1 / 0)
    found = why(wasteful, dear_node)
    assert (found["status"], found["cost"]["price"]) == ("kept", OLD)
    assert "could not be weighed" in found["cost"]["summary"]


def test_an_error_in_pricing_costs_only_the_cost(ask, why, wasteful, dear_node, monkeypatch):
    monkeypatch.setattr("controller.status.costs.costs_of", lambda _: 1 / 0)
    found = why(wasteful, dear_node)
    assert (found["status"], found["cost"]) == ("kept", None)
    assert content(ask("report", store=wasteful.store).out)["costs"]["hourly"] == "unknown"


def test_a_group_gives_its_price_or_why_it_has_none(ask, why, wasteful):
    told = " ".join(ask("why", "group/old", store=wasteful.store).out.split())
    assert "Its next node costs 1.234 an hour. Its nodes now come to 3.704 an hour." in told
    assert "could save the cluster 2.839 an hour, for 3 evictions" in told
    cost = why(wasteful, "group/unknown")["cost"]
    assert (cost["price"], cost["no_price"]["code"]) == (None, "InstanceTypeUnknown")


def test_assumed_prices_are_called_so(ask, incident):
    group = incident.first(RemovalDecided).event.group
    assert ASSUMPTION in ask("why", f"group/{group}", "-o", "json").json["cost"]["summary"]
    assert ASSUMPTION in content(ask("report").out)["costs"]["note"]


def test_the_report_has_the_cost_and_the_saving(ask, wasteful):
    found = content(ask("report", store=wasteful.store).out)["costs"]
    assert (found["hourly"], found["saving"]) == ("3.704", "2.839")


def test_a_report_that_begins_within_a_replacement_has_all_of_it(ask, consolidated, plans):
    done = plans["done"]
    since = f"--since={flag(done.time + minutes(1.1))}"
    events = content(ask("report", since, store=consolidated.store).out)["events"]
    [root] = [each for each in events if each["seq"] == done.seq]
    assert (root["mark"], root["outcome"][:4]) == ("swap", "done")
    parts = [each["mark"] for each in events if each.get("partOf") == done.seq]
    assert parts == ["up", "down", "down", "down"]


def test_replay_does_not_claim_that_consolidation_would_change_nothing(ask, wasteful):
    result = ask("replay", "--consolidate", store=wasteful.store)
    told = " ".join(result.out.split())
    assert result.code == 1
    assert "Add --simulate" in told and "could save 2.839 an hour" in told
    assert "no decision" not in told


def test_a_log_with_every_kind_of_replacement_is_sound_and_replays(ask, consolidated):
    assert [ask(name, store=consolidated.store).code for name in ("verify", "replay")] == [0, 0]


@pytest.mark.parametrize("window", [[], ["--since=2026-01-05T00:08:00Z"]])
def test_a_redacted_log_has_no_price_and_still_replays(ask, consolidated, tmp_path, window):
    path = tmp_path / "redacted.db"
    exported = ask("export", "--redact", *window, "-o", path, store=consolidated.store)
    assert exported.code == 0 and "does not replay" not in exported.err
    assert [ask(name, store=path).code for name in ("verify", "replay")] == [0, 0]

    redacted = Played(path, "")
    assert window or redacted.events(Prices)
    group = redacted.events(RemovalDecided)[-1].group
    about_group = ask("why", f"group/{group}", "-o", "json", store=path).json
    everything = ask("history", "--observations", "--limit=0", "-o", "json", store=path).json
    text = json.dumps([about_group, everything])
    prices = ("1.234", "0.4321", "9.876", "7.654", "3.703", "3.704", "0.8642", "2.839", "2.469")
    assert [each for each in ("secret", *prices) if each in text] == []
    assert "does not exist" not in ask("why", f"group/{group}", store=path).out
