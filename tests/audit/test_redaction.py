from dataclasses import dataclass, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.audit.redaction.aliases import Aliases
from controller.audit.redaction.redactor import Redactor
from controller.audit.redaction.rewriting import Rewrite, rewritten
from controller.model.event import Entry, Fact
from controller.model.events.lifecycle import ControllerStarted
from controller.model.facts.groups import Group
from controller.model.facts.machines import Machine
from controller.model.facts.prices import Price, Prices
from controller.model.facts.selectors import Requirement
from controller.model.names import DRAIN_LABEL
from controller.model.settings import Settings
from controller.state.state import State
from tests.store.logs import START

NAMES = st.from_regex(r"[am1]{1,2}([-.][az0]{1,2}){0,2}", fullmatch=True)
KEYS = st.builds("{}/{}".format, NAMES | st.just("kube-system"), NAMES)


@settings(max_examples=30, deadline=None)
@given(st.sets(NAMES | KEYS, min_size=2))
def test_aliases_are_distinct_and_sort_as_the_names_do(names):
    aliases = [*map(Aliases(names).of, sorted(names))]
    assert aliases == sorted(set(aliases))


def test_a_name_has_one_alias_wherever_it_stands():
    texts = ["shop", "shop/web", "deployment/shop/web", "ReplicaSet/shop/web-1", "kube-system/web"]
    assert [*map(Aliases(texts).of, texts)] == [
        "n5",
        "n5/n7",
        "deployment/n5/n7",
        "ReplicaSet/n5/n7-1",
        "kube-system/n7",
    ]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("kubernetes.io/hostname", "kubernetes.io/hostname"),
        ("nvidia.com/gpu", "nvidia.com/gpu"),
        ("topology.acme.com/zone", "/zone"),
        ("csi.acme.com/agent-not-ready", "/agent-not-ready"),
        ("node.kubernetes.io/acme", "node.kubernetes.io/"),
        ("pre-drain.delete.hook.machine.cluster.x-k8s.io/acme", "pre-drain."),
        ("node-role.kubernetes.io/acme", "/"),
        ("aws:///acme/i-0123", "text-"),
        ("acme is out of stock", "text-"),
        ("InsufficientInstanceCapacity: none in acme-1a", "text-1 InsufficientInstanceCapacity"),
        ("acme: error (resource_unavailable)", "text-1 resource_unavailable"),
    ],
)
def test_only_what_the_planner_reads_is_kept(text, kept):
    alias = Aliases([text]).of(text)
    assert kept in alias
    assert "acme" not in alias


def test_integers_still_compare_as_integers():
    values = ["9", "10", "010", "-3", "100", "many"]
    alias = Aliases([*values, "Gt"]).of
    assert len({*map(alias, values)}) == len(values)
    for bound in values:
        for value in values:
            before = Requirement("k", "Gt", (bound,)).matches({"k": value})
            assert Requirement("k", "Gt", (alias(bound),)).matches({"k": alias(value)}) == before


def test_a_field_that_is_added_later_is_replaced_or_refused():
    @dataclass(frozen=True)
    class Future(Fact):
        notes: object

    future = Future("a", {"b": [("c", 1, Future("d", None))]})
    assert rewritten(future, Rewrite(str.upper, abs)) == Future(
        "A", {"B": [("C", 1, Future("D", None))]}
    )
    with pytest.raises(TypeError, match="no rule for a bytes"):
        rewritten(Future("a", b"secret"), Rewrite(str.upper, abs))


def test_a_custom_api_group_gives_way_to_the_usual_one():
    machine = Machine("a/b", "u", "a/c", START, labels={"capi.acme.com/drain": "skip"})
    started = ControllerStarted("1.0", Settings(capi_group="capi.acme.com"))
    entries = [Entry(1, START, started), Entry(2, START, machine)]
    redacted = [entry.event for entry in map(Redactor(State(), entries).entry, entries)]
    assert redacted[0] == replace(started, settings=Settings())
    assert redacted[1].labels == {DRAIN_LABEL: "skip"}


def test_only_the_ratios_of_prices_are_kept():
    prices = [0.317, 1.268, 0.0, None]
    groups = [Group(f"MachineSet/a/g{n}", "u", "a/c", 1, 0, price=p) for n, p in enumerate(prices)]
    events = [
        ControllerStarted("1.0", Settings()),
        *groups,
        Prices("a/b", (Price("m", "spot", "", 0.634),)),
    ]
    entries = [Entry(seq, START, event) for seq, event in enumerate(events, 1)]
    redacted = [entry.event for entry in map(Redactor(State(), entries).entry, entries)]
    assert [group.price for group in redacted[1:-1]] == [0.25, 1.0, 0.0, None]
    assert redacted[-1].rows[0].amount == 0.5
