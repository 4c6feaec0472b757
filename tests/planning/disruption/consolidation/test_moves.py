"""Which replacement is chosen, and why a node stays."""

from datetime import timedelta

import pytest

from controller.model.events.replacement import (
    ReplacementDecided,
    ReplacementUndone,
    SavingsEstimated,
)
from controller.model.events.traces import SoftTaintsDecided
from controller.model.facts.groups import Cluster, Group, GroupOptions, Priorities
from controller.model.facts.machines import Machine, MachineSet
from controller.model.facts.nodes import Node
from controller.model.facts.pods import FOREVER, Pod, PodController, Shape
from controller.model.facts.selectors import PodTerm
from controller.model.names import HOSTNAME_LABEL, ZONE_LABEL
from controller.model.reasons.consolidation import Bill, CostsLess
from tests.planning.disruption.consolidation.fleets import Fleet, overpriced
from tests.planning.disruption.sketch import START, selecting

A, B = "MachineDeployment/ns/a", "MachineDeployment/ns/b"
REPLACED = ["a0"], {"b": 1}


def test_a_node_is_replaced_by_a_cheaper_one():
    fleet = overpriced()
    assert fleet.replacement() == REPLACED
    assert fleet.decided(ReplacementDecided)[0].motive == CostsLess(Bill(1, 1, 1, 0.5, 1, False))


def test_a_well_used_node_goes_if_its_pods_fit_elsewhere():
    fleet = Fleet()
    fleet.add_type("a", 3, cores=4, price=1)
    fleet.add_pods("web", *["a0", "a1", "a2"] * 5, cpu=500)
    victims, new = fleet.replacement()
    assert (len(victims), new) == (1, {})


def test_three_nodes_make_way_for_two_of_different_groups():
    fleet = Fleet()
    fleet.add_type("a", 3, cores=8, price=1)
    fleet.add_type("b", 0, cores=11, price=1.1)
    fleet.add_type("c", 0, cores=6, price=0.7)
    fleet.add_pods("web", "a0", "a1", "a2", cpu=5000)
    assert fleet.replacement() == (["a0", "a1", "a2"], {"b": 1, "c": 1})


def test_one_large_node_makes_way_for_several_small_ones():
    fleet = Fleet()
    fleet.add_type("a", 1, cores=16, price=4)
    fleet.add_type("b", 0, cores=4, price=0.3)
    fleet.add_pods("web", *["a0"] * 4, cpu=3500)
    assert fleet.replacement() == (["a0"], {"b": 4})


def test_no_move_counts_on_a_packing_that_the_scheduler_would_spoil():
    """Two nodes of b have the room, but the small pods would be spread over both."""
    fleet = Fleet()
    fleet.add_type("a", 1, cores=8, price=1)
    fleet.add_type("b", 0, cores=4, price=0.4)
    fleet.add_pods("whole", "a0", cpu=4000)
    fleet.add_pods("small", *["a0"] * 4, cpu=1000)
    assert fleet.replacement() is None
    fleet.change(Group, B, price=0.1)
    assert fleet.replacement() == (["a0"], {"b": 5})


def test_pods_that_repel_each_other_get_a_node_each():
    fleet = Fleet()
    fleet.add_type("a", 2, cores=4, price=1)
    fleet.add_type("b", 0, cores=8, price=0.6)
    apart = (PodTerm(HOSTNAME_LABEL, selecting(app="web"), ("ns",)),)
    fleet.add_pods("web", "a0", "a1", cpu=3000, anti_affinity=apart)
    assert fleet.replacement() == (["a0", "a1"], {"b": 2})


@pytest.mark.parametrize(
    ("price", "code"), [(1.2, "NothingCheaper"), (1, "NothingCheaper"), (0.96, "SavesTooLittle")]
)
def test_a_move_must_pay_for_its_overlap_and_evictions(price, code):
    fleet = overpriced(price)
    assert fleet.replacement() is None
    assert fleet.codes("a0") == [code]


@pytest.mark.parametrize(
    ("kind", "key", "change"),
    [
        (Shape, "web", {"priority": 1_000_000}),
        (Pod, "ns/web-0", {"deletion_cost": 1000}),
        (Pod, "ns/web-0", {"created": START - timedelta(days=1)}),
    ],
)
def test_a_pod_that_matters_more_calls_for_a_larger_saving(kind, key, change):
    def fleet_with_young_pod():
        fleet = overpriced(0.94)
        fleet.change(Pod, "ns/web-0", created=START)
        return fleet

    assert fleet_with_young_pod().replacement() == REPLACED
    fleet = fleet_with_young_pod()
    fleet.change(kind, key, **change)
    assert fleet.replacement() is None


@pytest.mark.parametrize(
    ("settings", "codes"),
    [
        ({"consolidate": False}, ["WouldBeReplaced", "ConsolidationOff"]),
        ({"consolidation_cooldown": "10m"}, ["WouldBeReplaced", "PodsChangedLately"]),
        ({"consolidation_budget": "0"}, ["WouldBeReplaced", "TooManyDisrupted"]),
        ({"consolidation_window": ["0 3 * * * 1h"]}, ["WouldBeReplaced", "OutsideWindows"]),
        ({"consolidation_window": ["50 23 * * * 15m"]}, ["WouldBeReplaced", "OutsideWindows"]),
        ({"max_nodes_total": 1}, ["WouldBeReplaced", "ForGroup", "LimitReached"]),
        ({"scale_down_enabled": False}, ["TurnedOff"]),
        ({"scale_down_min_node_age": "48h"}, ["NodeTooYoung"]),
    ],
)
def test_a_setting_keeps_the_node_and_is_named(settings, codes):
    fleet = overpriced(**settings)
    assert fleet.replacement() is None
    assert fleet.codes("a0") == codes


@pytest.mark.parametrize(
    ("kind", "key", "change", "codes"),
    [
        (Pod, "ns/web-0", {"protected_until": FOREVER}, ["PodBlocks", "DoNotDisrupt"]),
        (Node, "a0", {"do_not_disrupt": True}, ["DoNotDisrupt"]),
        (Node, "a0", {"scale_down_disabled": True}, ["OptedOut"]),
        (Shape, "web", {"safe_to_evict": "false"}, ["PodBlocks", "NotSafeToEvict"]),
        (Group, A, {"minimum": 1}, ["ItsGroup", "AtMinimum"]),
        (Group, A, {"price": None}, ["NoPrice"]),
        (Group, B, {"price": None}, ["NothingCheaper"]),
        (Group, B, {"pause": "true"}, ["WouldBeReplaced", "ForGroup", "Paused"]),
    ],
)
def test_an_object_keeps_the_node_and_is_named(kind, key, change, codes):
    fleet = overpriced()
    fleet.change(kind, key, **change)
    assert fleet.replacement() is None
    assert fleet.codes("a0") == codes


def test_a_window_goes_by_its_time_zone():
    assert overpriced(consolidation_window=["0 9 * * * 1h Asia/Tokyo"]).replacement() == REPLACED


def test_the_cooldown_starts_again_when_a_pod_comes():
    fleet = overpriced(consolidation_cooldown="10m").watch(6)
    fleet.add_pods("late", "a0")
    assert fleet.watch(6).replacement() is None
    assert fleet.watch(4).replacement() == REPLACED


@pytest.mark.parametrize(("flag", "option"), [(False, True), (True, False)])
def test_the_annotation_of_a_group_wins_over_the_flag(flag, option):
    fleet = overpriced(consolidate=flag)
    fleet.change(Group, A, options=GroupOptions(consolidate=option))
    assert fleet.replacement() == (REPLACED if option else None)


@pytest.mark.parametrize("consolidate", [False, True])
def test_do_not_disrupt_binds_scale_down_only_with_consolidation_on(consolidate):
    fleet = Fleet(consolidate=consolidate)
    fleet.add_type("a", 2, cores=4, price=1)
    fleet.add_pods("web", "a0")
    fleet.add_pods("full", "a1", cpu=3000)
    fleet.change(Pod, "ns/web-0", protected_until=FOREVER)
    assert fleet.watch(11).victims() == ([] if consolidate else ["a0"])


def test_a_move_is_cut_to_the_evictions_that_are_allowed():
    fleet = Fleet(max_evictions_per_hour=3)
    fleet.add_type("a", 3, cores=4, price=1)
    fleet.add_type("b", 0, cores=4, price=0.5)
    fleet.add_pods("web", *["a0", "a1", "a2"] * 2, cpu=2000)
    victims, new = fleet.replacement()
    assert (len(victims), new) == (1, {"b": 1})


def test_a_cheap_zone_does_not_get_all_the_nodes():
    fleet = Fleet()
    fleet.add_type("a", 2, cores=4, price=1, labels={ZONE_LABEL: "east"})
    fleet.add_type("b", 2, cores=4, price=0.5, labels={ZONE_LABEL: "west"})
    fleet.add_pods("web", "a0", "a1", "b0", "b1", cpu=3500)
    assert fleet.replacement() is None
    assert fleet.codes("a0") == ["WouldBeReplaced", "ZoneNeedsRoom"]
    fleet.add_type("c", 0, cores=4, price=0.8, labels={ZONE_LABEL: "east"})
    assert fleet.replacement() == (["a0", "a1"], {"c": 2})


def test_a_zone_may_give_up_what_it_has_beyond_its_share():
    fleet = Fleet()
    fleet.add_type("a", 3, cores=4, price=1, labels={ZONE_LABEL: "east"})
    fleet.add_type("b", 1, cores=4, price=0.5, labels={ZONE_LABEL: "west"})
    fleet.add_pods("web", "a0", "a1", "a2", "b0", cpu=3500)
    victims, new = fleet.replacement()
    assert (len(victims), new) == (1, {"b": 1})


@pytest.mark.parametrize(("price", "preferred", "expected"), [(2, "b", REPLACED), (0.5, "a", None)])
def test_priorities_come_before_prices(price, preferred, expected):
    fleet = overpriced(price, expander="priority")
    fleet.log(Priorities("kube-system/priorities", ((10, (f"/{preferred}$",)), (1, (".*",)))))
    assert fleet.replacement() == expected


def test_without_prices_nodes_go_by_their_size_and_the_reason_says_so():
    fleet = Fleet()
    fleet.add_type("a", 1, cores=16, price=None)
    fleet.add_type("b", 0, cores=4, price=None)
    fleet.add_pods("web", "a0", cpu=3500)
    assert fleet.replacement() == REPLACED
    assert "assumed 0.035 a core" in fleet.decided(ReplacementDecided)[0].describe()


def test_with_consolidation_off_the_saving_is_logged_when_it_changes():
    fleet = overpriced(consolidate=False).settle()
    assert fleet.search() == [SavingsEstimated(0, 1, 1, 0.5, 1, False)]
    assert fleet.search() == []
    fleet.change(Group, B, price=2)
    assert fleet.search() == [SavingsEstimated(0, 1, 1, 0, 0, False)]


def test_a_large_cluster_is_searched_in_parts_and_gets_one_replacement_at_a_time():
    fleet = Fleet()
    fleet.add_type("a", 450, cores=4, price=1)
    fleet.add_type("b", 0, cores=4, price=0.5)
    fleet.change(Group, B, maximum=1000)
    fleet.add_pods("web", *(f"a{index}" for index in range(450)), cpu=3500)
    fleet.settle().search()
    assert [(each.part, each.parts) for each in fleet.decided(SavingsEstimated)] == [(0, 2), (1, 2)]
    assert len(fleet.decided(ReplacementDecided)) == 1


def test_no_move_is_planned_around_pods_that_are_about_to_go():
    fleet = overpriced()
    fleet.change(PodController, "ReplicaSet/ns/web", replicas=0)
    assert fleet.replacement() is None
    assert fleet.codes("a0") == ["WouldBeReplaced", "ScalingIn"]


def test_scale_down_evicts_nothing_while_a_replacement_waits():
    fleet = overpriced()
    assert fleet.replacement() == REPLACED
    fleet.add_type("c", 2, cores=1, price=1)
    fleet.add_pods("small", "c0", "c1")
    assert fleet.watch(13).victims() == []
    assert fleet.verdict("c0") == "AnotherReplacement"


def test_a_removal_is_called_off_if_pods_come_that_it_did_not_weigh():
    fleet = Fleet()
    fleet.add_type("a", 2, cores=4, price=1)
    fleet.add_pods("web", "a1", cpu=3000)
    assert fleet.replacement() == (["a0"], {})
    fleet.add_pods("late", "a0")
    assert fleet.watch(1).victims() == []
    assert fleet.decided(ReplacementUndone)[0].reason.code == "PodArrived"


def test_a_dear_node_that_was_just_spared_takes_no_pods_from_a_cheap_one():
    fleet = Fleet()
    fleet.add_type("cheap", 1, cores=4, price=1)
    fleet.add_type("dear", 1, cores=4, price=3)
    fleet.add_pods("web", "cheap0")
    assert fleet.replacement() == (["dear0"], {})
    fleet.add_pods("late", "dear0")
    fleet.watch(1)
    assert fleet.decided(ReplacementUndone)
    assert fleet.replacement() is None


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (Cluster, {"paused": True}),
        (Group, {"pause": ""}),
        (MachineSet, {"paused": True}),
        (Machine, {"paused": True}),
    ],
)
def test_a_node_that_is_being_replaced_gets_no_soft_taint_during_a_pause(kind, fields):
    fleet = overpriced()
    assert fleet.replacement()
    before = [*fleet.state.view.all(kind).values()]
    for fact in before:
        fleet.change(kind, fact.key, **fields)
    assert not fleet.settle().decided(SoftTaintsDecided)

    fleet.log(*before)
    assert [each.add for each in fleet.settle().decided(SoftTaintsDecided)] == [("a0",)]
