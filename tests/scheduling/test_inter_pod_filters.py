"""Topology spread, affinity and anti-affinity."""

import pytest

from controller.model.facts.selectors import PodTerm, Requirement, Selector
from controller.model.reasons import fit
from tests.scheduling import manifests as m
from tests.scheduling.asking import blocker_of, table

WEB, DB = {"app": "web"}, {"app": "db"}
INDEX = "apps.kubernetes.io/pod-index"
HELD = [{"key": "held", "effect": "NoSchedule"}]
ZONES = [
    m.node("n", {m.ZONE: "a", "disk": "ssd"}),
    m.node("neighbour", {m.ZONE: "a"}),
    m.node("far", {m.ZONE: "b"}, taints=HELD),
]
HERE, THERE = m.pod("here", "n", WEB), m.pod("there", "far", WEB)


def spreading(*others, labels=WEB, selector=None, **rule):
    constraints = [m.spread(m.ZONE, WEB) | rule]
    pod = m.pod("p", "", labels, topologySpreadConstraints=constraints, nodeSelector=selector)
    return [*ZONES, *others, pod]


SKEWED = fit.SkewTooHigh(m.ZONE, "a", pods=2, least=0, max_skew=1, domains=2, min_domains=1)
SPREAD = {
    "one ahead already": (spreading(HERE), SKEWED),
    "level": (spreading(HERE, THERE), None),
    "two ahead of an occupied domain": (
        spreading(HERE, THERE, m.pod("next", "neighbour", WEB)),
        fit.SkewTooHigh(m.ZONE, "a", 3, 1, 1, 2, 1),
    ),
    "a wider skew": (spreading(HERE, maxSkew=2), None),
    "only a preference": (spreading(HERE, whenUnsatisfiable="ScheduleAnyway"), None),
    "too few domains": (
        spreading(HERE, THERE, minDomains=3),
        fit.SkewTooHigh(m.ZONE, "a", 2, 0, 1, 2, 3),
    ),
    "the pod does not match its own rule": (spreading(HERE, labels=DB), None),
    "another namespace": (spreading(m.pod("here", "n", WEB, namespace="lab")), None),
    "terminating": (spreading(m.pod("x", "n", WEB, metadata={"deletionTimestamp": m.LATER})), None),
    "bound to a node that is gone": (spreading(m.pod("here", "gone", WEB)), None),
    "an empty selector counts none": (spreading(HERE, labelSelector={}), None),
    "unselected nodes are no domain": (spreading(HERE, selector={"disk": "ssd"}), None),
    "unless affinity is ignored": (
        spreading(HERE, selector={"disk": "ssd"}, nodeAffinityPolicy="Ignore"),
        SKEWED,
    ),
    "tainted nodes are no domain if so asked": (spreading(HERE, nodeTaintsPolicy="Honor"), None),
    "another revision": (spreading(HERE, labels=WEB | {"rev": "2"}, matchLabelKeys=["rev"]), None),
    "another index": (spreading(HERE, labels=WEB | {INDEX: "2"}, matchLabelKeys=[INDEX]), None),
    "no such label": (
        spreading(topologyKey="rack"),
        fit.LabelMissing("rack", "the pod's topology spread"),
    ),
}


@pytest.mark.parametrize(**table(SPREAD))
def test_spread_keeps_domains_within_the_skew(objects, expected):
    assert blocker_of(*objects) == expected


def with_rule(affinity, *others, labels=DB):
    return [*ZONES, *others, m.pod("p", "", labels, affinity=affinity)]


BY_ZONE = m.term(m.ZONE, WEB)
AS_FACT = PodTerm(m.ZONE, Selector((Requirement("app", "In", ("web",)),)), ("shop",))
ALONE = fit.NoAffinityPeer(AS_FACT, "a")
NEXT_DOOR = m.pod("peer", "neighbour", WEB)
ABROAD = m.pod("peer", "n", WEB, namespace="lab")
LAB = m.manifest("Namespace", "lab", metadata={"labels": {"team": "x"}})
AFFINITY = {
    "a peer in the zone": (with_rule(m.near(BY_ZONE), NEXT_DOOR), None),
    "a peer in another zone": (with_rule(m.near(BY_ZONE), THERE), ALONE),
    "no peer": (with_rule(m.near(BY_ZONE)), ALONE),
    "the first of its kind": (with_rule(m.near(BY_ZONE), labels=WEB), None),
    "the second of its kind": (with_rule(m.near(BY_ZONE), THERE, labels=WEB), ALONE),
    "a peer must match every term": (
        with_rule(m.near(BY_ZONE, m.term(m.ZONE, DB)), HERE, m.pod("db", "n", DB)),
        ALONE,
    ),
    "another namespace": (with_rule(m.near(BY_ZONE), ABROAD), ALONE),
    "a named namespace": (with_rule(m.near(BY_ZONE | {"namespaces": ["lab"]}), ABROAD), None),
    "all namespaces": (with_rule(m.near(BY_ZONE | {"namespaceSelector": {}}), ABROAD), None),
    "a selected namespace": (
        with_rule(
            m.near(BY_ZONE | {"namespaceSelector": {"matchLabels": {"team": "x"}}}), ABROAD, LAB
        ),
        None,
    ),
    "a peer by its index": (
        with_rule(m.near(m.term(m.ZONE, {INDEX: "0"})), m.pod("peer", "n", {INDEX: "0"})),
        None,
    ),
    "no such label": (
        with_rule(m.near(m.term("rack", WEB)), HERE),
        fit.LabelMissing("rack", "the pod's pod affinity"),
    ),
}


@pytest.mark.parametrize(**table(AFFINITY))
def test_affinity_needs_a_peer_in_the_domain(objects, expected):
    assert blocker_of(*objects) == expected


LONER = m.pod("loner", "neighbour", DB, affinity=m.away_from(BY_ZONE))
ANTI_AFFINITY = {
    "rivals in the zone": (
        with_rule(m.away_from(BY_ZONE), HERE, NEXT_DOOR),
        fit.AntiAffinityConflict(AS_FACT, "a", 2, own_rule=True),
    ),
    "a rival in another zone": (with_rule(m.away_from(BY_ZONE), THERE), None),
    "a rival on another host": (with_rule(m.away_from(m.term(m.HOSTNAME, WEB)), NEXT_DOOR), None),
    "no such label": (with_rule(m.away_from(m.term("rack", WEB)), HERE), None),
    "no selector": (with_rule(m.away_from({"topologyKey": m.ZONE}), HERE), None),
    "the rule of another pod": (
        with_rule({}, LONER, labels=WEB),
        fit.AntiAffinityConflict(AS_FACT, "a", 1, own_rule=False),
    ),
    "a rule about other pods": (with_rule({}, LONER), None),
}


@pytest.mark.parametrize(**table(ANTI_AFFINITY))
def test_anti_affinity_binds_both_sides(objects, expected):
    assert blocker_of(*objects) == expected
