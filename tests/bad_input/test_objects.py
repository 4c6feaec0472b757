"""Whatever a decoder accepts must fit into the log, fold, and be planned on."""

import os
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from controller.model.events.promises import CapacityAdopted
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import DuplicateSuppressed, ScaleUpDecided, ScaleUpDeclined
from controller.model.settings import Settings
from controller.simulation.virtual_time import run_in_virtual_time
from tests.bad_input.corpus import busy_cluster, scheduling_puzzles
from tests.bad_input.mutation import any_json, at, edited, encoded, mutants, paths
from tests.bad_input.pipeline import DECODERS, SETTINGS, Pipeline, facts_of

EXAMPLES = int(os.environ.get("CAPSTAN_TEST_EXAMPLES", "20"))
thorough = settings(max_examples=EXAMPLES, deadline=None, suppress_health_check=list(HealthCheck))
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


class Cluster:
    def __init__(self):
        self.now, found = run_in_virtual_time(busy_cluster())
        self.objects = [each for each in found if each["kind"] in DECODERS]
        self.puzzles = [[*map(refused_if_pending, puzzle)] for puzzle in scheduling_puzzles()]
        self.everything = [*self.objects, *(each for puzzle in self.puzzles for each in puzzle)]

    def __repr__(self):
        return "cluster"

    def find(self, kind, name):
        return next(
            each
            for each in self.objects
            if each["kind"] == kind and each["metadata"]["name"].startswith(name)
        )

    def run(self, facts, settings=SETTINGS):
        """Later facts replace the cluster's own. Returns the pipeline and its decisions."""
        pipeline = Pipeline(self.now, settings)
        pipeline.observe([*decoded(*self.objects), *facts])
        decisions = pipeline.decide() + pipeline.decide(after=timedelta(hours=1))
        pipeline.check_storable()
        return pipeline, decisions


def refused_if_pending(found):
    is_pending = found["kind"] == "Pod" and not found["spec"].get("nodeName")
    return found | {"status": REFUSED} if is_pending else found


def decoded(*objects):
    return [fact for each in objects for fact in facts_of(each["kind"], encoded(each))]


@pytest.fixture(scope="module")
def cluster():
    return Cluster()


def test_the_unspoilt_cluster_takes_the_planner_down_every_main_path(cluster):
    read = {each["kind"] for each in cluster.everything if decoded(each)}
    # These three are read by the decoder of ReplicaSets.
    assert DECODERS.keys() - read == {"Job", "ReplicationController", "StatefulSet"}
    _, decisions = cluster.run([])
    wanted = {ScaleUpDecided, ScaleUpDeclined, DuplicateSuppressed, CapacityAdopted, RemovalDecided}
    assert wanted <= set(map(type, decisions))


@thorough
@given(data=st.data())
def test_spoilt_objects_stop_nothing(cluster, data):
    puzzle = data.draw(st.sampled_from(cluster.puzzles))
    targets = data.draw(st.lists(st.sampled_from(cluster.objects + puzzle), min_size=8, max_size=8))
    spoilt = [facts_of(each["kind"], encoded(data.draw(mutants(each)))) for each in targets]
    cluster.run([*decoded(*puzzle), *(fact for facts in spoilt for fact in facts)])


@thorough
@given(name=st.text(), fields=st.fixed_dictionaries({"spec": any_json, "status": any_json}))
def test_any_json_is_a_fact_or_malformed(cluster, name, fields):
    metadata = {"name": name, "creationTimestamp": "2030-01-01T00:00:00Z"}
    objects = [
        {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields} for kind in DECODERS
    ]
    pipeline = Pipeline(cluster.now)
    pipeline.observe(decoded(*objects))
    pipeline.decide()
    pipeline.check_storable()


@settings(thorough, max_examples=5 * EXAMPLES)
@given(data=st.data())
def test_a_null_is_an_absent_field_and_an_unknown_field_is_none_of_ours(cluster, data):
    found = data.draw(st.sampled_from(cluster.everything))
    kind = found["kind"]
    path = data.draw(st.sampled_from([p for p in paths(found) if isinstance(p[-1], str)]))
    nulled = edited(found, path, None)
    without = edited(found, path, None)
    del at(without, path[:-1])[path[-1]]
    assert facts_of(kind, encoded(nulled)) == facts_of(kind, encoded(without))

    novelty = data.draw(st.none() | st.integers() | st.dictionaries(st.text(), st.text()))
    for part in ((), ("metadata",), ("spec",), ("status",)):
        # Any field in the spec of a provider's pool may change its nodes, so it counts as an edit.
        is_opaque = part == ("spec",) and kind == "SimulatedMachinePool"
        if (not part or part[0] in found) and not is_opaque:
            assert decoded(edited(found, (*part, "novelty"), novelty)) == decoded(found)


def owned_by(pod, **owner):
    references = [{"kind": "Job", "controller": True, **owner}]
    return edited(pod, ("metadata", "ownerReferences"), references)


@pytest.mark.parametrize("name", ["ends-in/", "\N{ROCKET}" * 253], ids=["slash", "long"])
def test_an_owner_s_name_that_the_log_cannot_index_still_gets_a_node(cluster, name):
    pod = owned_by(cluster.find("Pod", "waiting"), name=name)
    _, decisions = cluster.run(decoded(pod))
    named = [pod.workload for d in decisions if isinstance(d, ScaleUpDecided) for pod in d.pods]
    assert f"job/default/{name}" in named


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("metadata", "creationTimestamp"), "9999-12-31T23:59:59Z"),
        (("metadata", "deletionTimestamp"), "0001-01-01T00:00:00Z"),
        (("metadata", "ownerReferences", 0, "name"), "x" * 254),
        (("spec", "nodeSelector"), {f"key-{number}": "x" * 63 for number in range(2000)}),
    ],
    ids=["last day", "first day", "owner", "selector"],
)
def test_a_pod_beyond_the_limits_is_malformed(cluster, path, value):
    assert decoded(edited(cluster.find("Pod", "waiting"), path, value)) == []


def test_an_endless_grace_period_still_gives_a_deadline(cluster):
    path = ("spec", "terminationGracePeriodSeconds")
    _, shape = decoded(edited(cluster.find("Pod", "small"), path, 2**63 - 1))
    assert (cluster.now + timedelta(seconds=shape.grace_seconds)).year > cluster.now.year + 50


def test_two_billion_replicas_are_counted_on_without_being_simulated(cluster):
    group = edited(cluster.find("MachineDeployment", "empty"), ("spec", "replicas"), 2**31 - 1)
    _, decisions = cluster.run(decoded(group))
    assert 2**31 - 1 in [d.vacancies for d in decisions if isinstance(d, CapacityAdopted)]
    assert any(isinstance(d, DuplicateSuppressed) and d.group.endswith("empty") for d in decisions)


def crowd(cluster, workload, count, **owner):
    pod, shape = decoded(owned_by(cluster.find("Pod", workload), **owner))
    return [shape, *(replace(pod, key=f"default/{n:0253}", uid=str(n)) for n in range(count))]


def groups(cluster, count, **fields):
    [group] = decoded(cluster.find("MachineDeployment", "empty"))
    return [replace(group, key=f"{group.key}-{n}", uid=str(n), **fields) for n in range(count)]


@pytest.mark.parametrize("fits", [True, False], ids=["granted", "declined"])
def test_a_crowd_with_the_longest_names_is_decided_on_pod_by_pod(cluster, fits):
    count = int(os.environ.get("CAPSTAN_TEST_CROWD", "5001"))
    shape, *pods = crowd(cluster, "giant", count, name="\x01" * 253, kind="\x01" * 63)
    requests = {"pods": 1} if fits else shape.requests
    shape = replace(shape, requests=requests, anti_affinity=())
    pipeline = Pipeline(cluster.now, Settings(dry_run=True))
    setting = decoded(
        cluster.find("Cluster", ""), cluster.find("SimulatedMachineTemplate", "empty")
    )
    pipeline.observe([*setting, *groups(cluster, 1, maximum=1000), shape, *pods])
    decisions = pipeline.decide(passes=2)
    pipeline.check_storable()

    kind = DuplicateSuppressed if fits else ScaleUpDeclined
    answers = Counter(pod.key for d in decisions if isinstance(d, kind) for pod in d.pods)
    assert answers == Counter(pod.key for pod in pods)


def test_a_refusal_by_many_groups_neither_outgrows_an_event_nor_swells_the_checkpoint(cluster):
    racks = {
        "key": "kubernetes.io/os",
        "operator": "In",
        "values": [f"{n:063}" for n in range(1500)],
    }
    terms = {"nodeSelectorTerms": [{"matchExpressions": [racks]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    choosy = edited(cluster.find("Pod", "waiting"), ("spec", "affinity"), affinity)
    pipeline, decisions = cluster.run([*decoded(choosy), *groups(cluster, 200)])

    key = f"default/{choosy['metadata']['name']}"
    assert any(isinstance(d, ScaleUpDeclined) and d.pods[0].key == key for d in decisions)
    verdicts = pipeline.state.ledger.growth.answers.values()
    assert max(len(verdict.gist) for verdict in verdicts) < 20
