"""A method that states only its policy gets the blockers, the budgets and the simulation."""

import json
from datetime import timedelta

import pytest

from controller.cli.main import main
from controller.model.change import CapacityChange
from controller.model.events.removal import MachineRemoved, RemovalDecided, Victim
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Budget
from controller.model.reasons.disruption import OptedOut
from controller.model.reasons.templates import FromDeclaration
from controller.planning.disruption import consolidate, decide
from controller.planning.disruption.blockers import nodes as node_blockers
from controller.planning.disruption.method import Method
from controller.planning.disruption.selection import removal_of
from controller.planning.disruption.validation import validate
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.simulation.virtual_time import run_in_virtual_time
from tests.planning.disruption import example_method
from tests.planning.disruption.consolidation.fleets import EAGER
from tests.planning.disruption.example_method import Expired, NodeExpired
from tests.planning.disruption.sketch import START, Sketch, innermost
from tests.simulator.autoscaler import Autoscaler
from tests.simulator.embedded import embedded_cluster

A, B = "MachineDeployment/ns/a", "MachineDeployment/ns/b"
EXPIRED = NodeExpired(30)


@pytest.fixture
def register(monkeypatch):
    return lambda method: monkeypatch.setattr(decide, "METHODS", (*decide.METHODS, method))


@pytest.fixture
def expiring(register):
    """Four nodes that are too busy for any built-in method. Those named have expired."""
    register(Expired())

    def build(*expired, minimum=0, **settings):
        sketch = Sketch(scale_down_utilization_threshold=0.1, **settings)
        sketch.add_group("a", 4, minimum=minimum)
        sketch.add_pods("web", "a0", "a1", "a2", "a3", cpu=1000)
        for name in expired:
            sketch.change(Node, name, created=START - timedelta(days=31))
        return sketch

    return build


def test_its_node_goes_with_its_motive_and_a_place_for_each_pod(expiring):
    sketch = expiring("a0").settle()
    [removal] = sketch.decided(RemovalDecided)
    assert removal.describe() == f"Remove from {A}: node a0 (it is more than 30 days old)"
    assert [(move.pod, move.destination) for move in removal.victims[0].moves] == [
        ("ns/web-0", "a1")
    ]
    assert sketch.verdict("a1") == "WellUsed"


def test_a_pod_disruption_budget_holds_it(expiring):
    sketch = expiring("a0")
    sketch.add_budget("web", "web", allowed=0)
    assert sketch.settle().verdict("a0") == "BudgetExhausted"
    assert sketch.victims() == []
    sketch.change(Budget, "ns/web", allowed=1)
    assert sketch.settle().victims() == ["a0"]


@pytest.mark.parametrize(("limit", "victims"), [(1, ["a0"]), (2, ["a0", "a1"])])
def test_the_parallelism_limit_holds_it(expiring, limit, victims):
    sketch = expiring("a0", "a1", "a2", max_drain_parallelism=limit).settle()
    assert sketch.victims() == victims
    assert sketch.verdict("a2") == "ParallelismReached"


def test_it_shares_that_limit_with_the_other_methods(expiring):
    sketch = expiring("a0", max_scale_down_parallelism=1, scale_down_unneeded_time="0s")
    sketch.add_group("b", 1)
    assert sketch.settle().victims() == ["b0"]
    assert sketch.verdict("a0") == "ParallelismReached"


def test_the_minimum_size_holds_it(expiring):
    sketch = expiring("a0", "a1", minimum=3, max_drain_parallelism=2).settle()
    assert sketch.victims() == ["a0"]
    assert sketch.verdict("a1") == "AtMinimum"


def test_the_blockers_of_nodes_and_pods_and_the_simulation_hold_it(expiring):
    sketch = expiring("a0", "a1", "a2")
    sketch.change(Node, "a0", scale_down_disabled=True)
    sketch.add_pods("bare", "a1", controller="")
    sketch.add_pods("large", "a2", cpu=3001)
    verdicts = [sketch.settle().verdict(name) for name in ("a0", "a1", "a2")]
    assert verdicts == ["OptedOut", "NoController", "NoPlaceForPod"]


def test_its_removal_is_carried_out_and_explained(register, monkeypatch, tmp_path, capsys):
    register(Expired())
    monkeypatch.setattr(example_method, "LIFETIME", timedelta(minutes=2))

    async def story():
        async with embedded_cluster() as world:
            nodes = await world.add_group("a", replicas=2, minimum=1)
            await world.add_workload("web", on=nodes, cpu="1")
            autoscaler = Autoscaler(world, tmp_path / "a.db")
            await autoscaler.start(scale_down_utilization_threshold=0.1)
            await autoscaler.until(MachineRemoved)
            await autoscaler.settle()
            await autoscaler.kill()
            [removed] = autoscaler.events(MachineRemoved)
            assert (await world.replicas("a"), removed.moved_pods) == (1, 1)
            return removed.node

    node = run_in_virtual_time(story())
    assert main(["why", f"node/{node}", f"--store={tmp_path / 'a.db'}", "-o", "json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["status"] == "removed"
    assert NodeExpired(0).explain() in answer["summary"]


def test_a_new_blocker_holds_it_like_any_other_method(expiring, monkeypatch):
    def pinned(snapshot, group, member):
        return OptedOut() if member.node and "pinned" in member.node.labels else None

    monkeypatch.setattr(node_blockers, "NODE_BLOCKERS", (*node_blockers.NODE_BLOCKERS, pinned))
    sketch = expiring("a0", "a1")
    sketch.change(Node, "a0", labels={"pinned": "true"})
    assert sketch.settle().victims() == ["a1"]
    assert sketch.verdict("a0") == "OptedOut"


def replacement(snapshot, *victims, nodes=1):
    """Of these nodes of group a, by nodes of group b."""
    old, new = snapshot.groups[A], snapshot.groups[B]
    launch = ScaleUpDecided(
        group=B,
        group_uid=new.spec.uid,
        group_generation=new.generation,
        replicas_before=new.size,
        replicas_after=new.size + nodes,
        nodes=((),) * nodes,
        pods=(),
        motive=EXPIRED,
        template_source=FromDeclaration(),
        rejected=(),
        deadline=snapshot.now + timedelta(minutes=15),
        dry_run=False,
    )
    removal = removal_of(old, [Victim(f"ns/{name}", name, name, EXPIRED) for name in victims])
    return CapacityChange(EXPIRED, (launch,) if nodes else (), (removal,))


def full_cluster(minimum=0, **settings):
    """A new node of group b would have room for the pods of both nodes of group a."""
    sketch = Sketch(**EAGER | settings)
    sketch.add_group("a", 2, minimum=minimum)
    sketch.add_group("b", 1, {"cpu": 8000})
    sketch.add_pods("web", "a0", "a1", cpu=3000)
    sketch.add_pods("full", "b0", cpu=8000)
    return sketch.settle()


def validated(sketch, *victims, nodes=1):
    snapshot = ClusterSnapshot(sketch.state, sketch.settings, sketch.now)
    return validate(snapshot, replacement(snapshot, *victims, nodes=nodes))


def test_a_method_may_launch_nodes_for_those_that_it_removes(monkeypatch):
    class Consolidation(Method):
        def propose(self, area):
            return [replacement(area.market.snapshot, "a0", "a1", nodes=n) for n in (0, 1, 2)]

    sketch = full_cluster()
    change = validated(sketch, "a0", "a1")
    moves = [move for each in change.removals for move in each.victims[0].moves]
    assert [move.destination for move in moves] == ["launched:0", "launched:0"]
    monkeypatch.setattr(consolidate, "METHODS", (Consolidation(),))
    assert sketch.search()[-2:] == change.as_replacement()


@pytest.mark.parametrize(
    ("settings", "nodes", "blocker"),
    [
        ({}, 0, "MayBeStranded"),
        ({}, 6, "AtMaximum"),
        ({"max_nodes_total": 3}, 1, "LimitReached"),
        ({"max_evictions_per_hour": 1}, 1, "EvictionsSpent"),
        ({"consolidate": False}, 1, "ConsolidationOff"),
        ({"minimum": 1}, 1, "AtMinimum"),
        ({"scale_down_enabled": False}, 1, "TurnedOff"),
    ],
)
def test_a_proposal_is_held_to_the_same_limits(settings, nodes, blocker):
    reason = validated(full_cluster(**settings), "a0", "a1", nodes=nodes)
    assert blocker in [each.code for each in reason.unfolded()]


def test_a_proposal_is_held_to_pod_disruption_budgets():
    sketch = full_cluster()
    sketch.add_budget("web", "web", 0)
    assert innermost(validated(sketch, "a0", "a1")).code == "BudgetExhausted"
