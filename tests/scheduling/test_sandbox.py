import weakref
from dataclasses import replace
from random import Random

import pytest

from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod
from controller.model.reasons import fit
from controller.scheduling.sandbox import Sandbox
from controller.scheduling.topology_counts import labels_of
from controller.state.view import View
from tests.scheduling import manifests as m
from tests.scheduling.differential import placement_themes as themes
from tests.scheduling.differential import storage_themes
from tests.scheduling.differential.draft import Draft

WEB = {"app": "web"}
INDEX = "apps.kubernetes.io/pod-index"
ONE_PER_HOST = m.away_from(m.term(m.HOSTNAME, WEB))
EVEN_HOSTS = [m.spread(m.HOSTNAME, WEB)]


def sandbox_of(*manifests):
    view = m.view_of(*manifests)
    return Sandbox(view), list(view.pods.values())


def shape(**fields):
    return m.decode(m.pod("daemon", **fields))[1]


def test_a_new_node_carries_the_load_of_its_daemon_pods():
    sandbox, [pod] = sandbox_of(m.pod("p", requests={"cpu": "3500m"}))
    sandbox.add_node(m.decode(m.node("new")), [shape(requests={"cpu": "1"})])
    assert sandbox.blocker(pod, "new") == fit.NotEnough("cpu", 3500, 3000, 4000)
    assert sandbox.requested("new") == {"cpu": 1000, "pods": 1}
    assert sandbox.free("new") == {"cpu": 3000, "memory": 2**34, "pods": 109}
    assert sandbox.pods_on("new") == []


@pytest.mark.parametrize(
    ("daemon", "newcomer"),
    [
        ({"labels": WEB}, {"affinity": ONE_PER_HOST}),
        ({"affinity": ONE_PER_HOST}, {"labels": WEB}),
        ({"affinity": m.away_from(m.term(m.HOSTNAME, {INDEX: "0"}))}, {"labels": {INDEX: "0"}}),
    ],
)
@pytest.mark.parametrize("asked_before", [False, True])
def test_daemon_pods_take_part_in_anti_affinity(daemon, newcomer, asked_before):
    sandbox, [pod] = sandbox_of(m.node("old"), m.pod("p", **newcomer))
    if asked_before:
        assert sandbox.blocker(pod, "old") is None
    sandbox.add_node(m.decode(m.node("new")), [shape(**daemon)])
    assert isinstance(sandbox.blocker(pod, "new"), fit.AntiAffinityConflict)
    assert sandbox.local_blocker(pod, "new") is None


def test_a_starting_node_seen_as_it_will_be_keeps_its_pods():
    booting = m.node("n", taints=[{"key": "boot", "effect": "NoSchedule"}])
    sandbox, [early, pod] = sandbox_of(booting, m.pod("early", "n", None, {"cpu": "1"}), m.pod("p"))
    assert sandbox.first_fit(pod, ["n"]) is None
    sandbox.replace_node(m.decode(m.node("n")), [shape(requests={"cpu": "2"})])
    assert sandbox.first_fit(pod, ["n"]) == "n"
    assert (sandbox.pods_on("n"), sandbox.free("n")["cpu"]) == ([early], 1000)
    sandbox.rollback(0)
    assert (sandbox.first_fit(pod, ["n"]), sandbox.free("n")["cpu"]) == (None, 3000)


def test_a_removed_node_stops_being_a_spread_domain():
    pods = [m.pod(f"on-{name}", name, WEB, topologySpreadConstraints=EVEN_HOSTS) for name in "abc"]
    sandbox, [evicted, *_] = sandbox_of(*map(m.node, "abc"), *pods)
    sandbox.unplace(evicted)
    assert sandbox.first_fit(evicted, "bc") is None
    sandbox.remove_node("a")
    assert sandbox.first_fit(evicted, "abc") == "b"


def test_naming_the_wrong_node_is_an_error():
    sandbox, [pod] = sandbox_of(m.node("n"), m.pod("p"))
    with pytest.raises(LookupError, match="Node absent is not in the sandbox"):
        sandbox.place(pod, "absent")
    with pytest.raises(ValueError, match="Node n is already in the sandbox"):
        sandbox.add_node(m.decode(m.node("n")))


def test_a_search_takes_no_more_names_than_it_needs():
    sandbox, [pod] = sandbox_of(
        m.node("a", unschedulable=True), m.node("b"), m.node("c"), m.pod("p")
    )
    names = iter("abc")
    assert (sandbox.first_fit(pod, names), list(names)) == ("b", ["c"])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, 6),
        ({"requests": {"cpu": "1", "memory": "5Gi"}}, 3),
        ({"requests": {"cpu": "5"}}, 0),
        ({"affinity": ONE_PER_HOST}, 1),
        ({"affinity": m.near(m.term(m.HOSTNAME, WEB))}, 6),
        ({"topologySpreadConstraints": [m.spread(m.HOSTNAME, WEB, maxSkew=2)]}, 2),
        ({"containers": [m.container(ports=[{"hostPort": 80}])]}, 1),
    ],
)
def test_filling_places_the_longest_prefix_that_fits(fields, expected):
    replicas = [m.pod(f"p{n}", "", WEB, **fields) for n in range(6)]
    sandbox, pods = sandbox_of(m.node("n"), m.node("other"), *replicas)
    assert sandbox.fill(pods, "n") == expected
    assert sandbox.pods_on("n") == pods[:expected]


def stateful(number, zone=None):
    name, terms = f"db-{number}", [[m.expression(m.ZONE, "In", zone)]]
    storage = [m.claim(name, name), m.volume(name, *terms)]
    return [
        *(storage if zone else [m.claim(name, storageClassName="fast")]),
        m.pod(name, "", {INDEX: str(number)}, volumes=m.mounts(name)),
    ]


def test_pods_whose_claims_differ_in_name_only_are_alike():
    members = [*stateful(0), *stateful(1), *stateful(2, "a"), *stateful(3, "a"), *stateful(4, "b")]
    limit = m.csi_node("n", {m.DRIVER: 1})
    sandbox, pods = sandbox_of(m.storage_class("fast"), m.node("n"), limit, *members)
    kinds = [sandbox.equivalence_key(pod) for pod in pods]
    assert [kinds.index(kind) for kind in kinds] == [0, 0, 2, 2, 4]
    assert sandbox.fill(pods[:2], "n") == 1


def test_an_index_tells_pods_apart_only_if_a_rule_selects_by_it():
    members = [m.pod(f"db-{n}", "", {INDEX: n}) for n in "01"]
    sandbox, pods = sandbox_of(*members)
    assert sandbox.equivalence_key(pods[0]) == sandbox.equivalence_key(pods[1])
    sandbox, pods = sandbox_of(*members, m.pod("p", affinity=m.near(m.term(m.ZONE, {INDEX: "0"}))))
    assert sandbox.equivalence_key(pods[0]) != sandbox.equivalence_key(pods[1])
    assert labels_of(*m.decode(m.pod("p", "", WEB | {INDEX: "0"}))) == WEB | {INDEX: "0"}


def test_only_spread_and_affinity_can_be_cured_by_other_pods():
    sandbox, pods = sandbox_of(
        m.pod("plain"),
        m.pod("apart", affinity=ONE_PER_HOST),
        m.pod("together", affinity=m.near(m.term(m.ZONE, WEB))),
        m.pod("spread", topologySpreadConstraints=EVEN_HOSTS),
    )
    assert list(map(sandbox.is_relational, pods)) == [False, False, True, True]


def test_a_sandbox_is_freed_without_the_garbage_collector():
    sandbox, [pod] = sandbox_of(m.pod("p", "", WEB, affinity=ONE_PER_HOST))
    sandbox.add_node(m.decode(m.node("new")))
    sandbox.fill([pod], "new")
    remains = weakref.ref(sandbox)
    del sandbox
    assert remains() is None


def answers(sandbox, view, names, where):
    """All that can be seen of a sandbox."""
    pending = [pod for pod in view.pods.values() if not where[pod.key]]
    return {
        name: (
            list(sandbox.free(name).items()),
            [pod.key for pod in sandbox.pods_on(name)],
            {
                pod.key: (sandbox.blocker(pod, name), sandbox.first_fit(pod, [name]))
                for pod in pending
            },
        )
        for name in names
    }


def rebuilt(view, nodes, where):
    """The view of a cluster in which the sandbox's changes have really happened."""
    fresh = View()
    for fact in (*(f for f in view.facts() if not isinstance(f, Node)), *nodes.values()):
        fresh.put(replace(fact, node=where[fact.key]) if isinstance(fact, Pod) else fact, 0)
    return fresh


def change_at_random(rng, sandbox, view, nodes, where):
    pod, name = rng.choice(list(view.pods.values())), rng.choice(list(view.nodes))
    lookalike = replace(rng.choice(list(view.nodes.values())), key=name)
    match rng.choice(["place"] * 3 + ["unplace", "remove", "replace"]) if name in nodes else "add":
        case "place":
            sandbox.place(pod, name)
            where[pod.key] = name
        case "unplace":
            sandbox.unplace(pod)
            where[pod.key] = ""
        case "remove":
            sandbox.remove_node(name)
            del nodes[name]
            where |= {key: "" for key, node in where.items() if node == name}
        case change:
            (sandbox.add_node if change == "add" else sandbox.replace_node)(lookalike)
            nodes[name] = lookalike


@pytest.mark.parametrize("seed", range(30))
def test_after_any_changes_and_rollbacks_it_answers_as_a_fresh_view_would(seed):
    rng = Random(seed)
    draft = Draft("c", rng)
    themes.topology_spread(draft)
    extras = (themes.pod_affinity, themes.pod_anti_affinity, themes.pod_anti_affinity)
    for theme in rng.sample((*extras, themes.resources, storage_themes.inline_disks), 2):
        theme(draft)
    view, untouched = m.view_of(*draft.objects()), m.view_of(*draft.objects())
    sandbox, saved = Sandbox(view), []
    nodes, where = dict(view.nodes), {pod.key: pod.node for pod in view.pods.values()}
    start = (view.nodes, dict(where))

    for _ in range(25):
        if saved and rng.random() < 0.2:
            mark, nodes, where = saved.pop()
            sandbox.rollback(mark)
        elif rng.random() < 0.4:
            saved.append((sandbox.mark(), dict(nodes), dict(where)))
        change_at_random(rng, sandbox, view, nodes, where)
        if rng.random() < 0.5:
            fresh = rebuilt(view, nodes, where)
            assert answers(sandbox, view, nodes, where) == answers(
                Sandbox(fresh), fresh, nodes, where
            )

    assert answers(Sandbox(view), view, *start) == answers(Sandbox(untouched), untouched, *start)
