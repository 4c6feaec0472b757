"""FirstFit skips nodes, and must still find the one that asking each in turn would."""

from random import Random

import pytest

from controller.model.facts.nodes import Node
from controller.model.facts.pods import HostPort
from controller.model.facts.selectors import PodTerm, Spread, Taint, Toleration
from controller.model.names import HOSTNAME_LABEL, ZONE_LABEL
from controller.scheduling.first_fit import FirstFit
from controller.scheduling.sandbox import Sandbox
from tests.planning.disruption.sketch import LONG_AGO, Sketch, selecting


def some_node(rng, name):
    labels = {HOSTNAME_LABEL: name, ZONE_LABEL: rng.choice("abc")}
    labels = {key: value for key, value in labels.items() if rng.random() < 0.95}
    taints = (Taint("odd", "NoSchedule"),) if rng.random() < 0.2 else ()
    room = {"cpu": rng.randint(1, 8), "memory": rng.randint(1, 8), "pods": 5}
    return Node(name, name, LONG_AGO, name, labels, taints, room, room)


def some_rules(rng):
    def term():
        key = rng.choice([HOSTNAME_LABEL, ZONE_LABEL])
        return PodTerm(key, selecting(app=rng.choice("xyz")), ("ns",))

    rules = {
        "spread": tuple(Spread(term(), rng.randint(1, 2)) for _ in range(rng.randint(1, 2))),
        "affinity": (term(),),
        "anti_affinity": (term(),),
        "host_ports": (HostPort(80),),
        "tolerations": (Toleration(operator="Exists"),),
    }
    return {name: rule for name, rule in rules.items() if rng.random() < 0.25}


@pytest.mark.parametrize("seed", range(30))
def test_it_finds_the_first_node_that_fits(seed):
    rng, sketch = Random(seed), Sketch()
    for index in range(12):
        size = {"cpu": rng.randint(0, 4), "requests": {"memory": rng.randint(0, 4)}}
        labels = {"app": rng.choice("xyz")}
        sketch.add_pods(f"w{index}", *[""] * 10, labels=labels, **size, **some_rules(rng))
    pods = [*sketch.state.view.pods.values()]
    rng.shuffle(pods)
    sandbox = Sandbox(sketch.state.view)
    search, placed = FirstFit(sandbox), 0
    for pod in pods:
        if rng.random() < 0.35:
            search.names.append(f"n{len(search.names)}")
            sandbox.add_node(some_node(rng, search.names[-1]))
        found = search.first_fit(pod)
        assert found == sandbox.first_fit(pod, search.names)
        if found:
            sandbox.place(pod, found)
            placed += 1
    assert 0 < placed < len(pods)
