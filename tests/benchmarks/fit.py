"""Speed of decoding, folding and placing pods: `python -m tests.benchmarks.fit [NODES]`."""

import gc
import json
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from controller.observing.workload.pods import decode_pod
from controller.scheduling.sandbox import Sandbox
from tests.scheduling import manifests as m

PODS_PER_NODE, PENDING_PER_NODE, WORKLOADS = 30, 2, 100
SIZE = {"cpu": "16", "memory": "64Gi"}


@contextmanager
def timed(what):
    start = time.process_time()
    yield
    print(f"{what:58}{time.process_time() - start:7.2f} s")


def node(name, number):
    return m.node(name, {m.ZONE: "abc"[number % 3]}, SIZE)


def pod(number, workload, on, cpu, with_rules):
    labels = {"app": workload, "pod-template-hash": "5d4f"}
    rules = [
        {"topologySpreadConstraints": [m.spread(m.ZONE, {"app": workload})]},
        {"affinity": m.away_from(m.term(m.HOSTNAME, {"app": workload}))},
        {},
        {},
    ]
    environment = [{"name": f"SETTING_{n}", "value": "x" * 60} for n in range(25)]
    manifest = m.pod(
        f"{workload}-{number}",
        on,
        labels,
        metadata=m.owned_by("ReplicaSet", f"{workload}-5d4f"),
        containers=[m.container(requests={"cpu": cpu, "memory": "1Gi"}, env=environment)],
        volumes=[{"name": f"kube-api-access-{number}", "projected": {}}],
        **rules[number % WORKLOADS % 4 if with_rules else -1],
    )
    return json.dumps(manifest).encode()


def cluster(nodes, with_rules):
    view = m.view_of(*(node(f"n{n}", n) for n in range(nodes)))
    raws = [
        pod(n, f"old{n % WORKLOADS}", f"n{n // PODS_PER_NODE}", "250m", with_rules)
        for n in range(nodes * PODS_PER_NODE)
    ]
    raws += [
        pod(n, f"new{n % WORKLOADS}", "", "5", with_rules) for n in range(nodes * PENDING_PER_NODE)
    ]
    with timed(f"decode {len(raws)} pods of {len(raws[0])} bytes"):
        decoded = [decode_pod(raw) for raw in raws]
    with timed("put them in the view"):
        for seq, (fact, shape) in enumerate(decoded):
            if shape.key not in view.shapes:
                view.put(shape, seq)
            view.put(fact, seq)
    return view


def place_pending(view):
    """Each workload sweeps the nodes once, and what is left goes on new ones."""
    sandbox, names, groups = Sandbox(view), list(view.nodes), {}
    templates = [m.decode(node("template", zone)) for zone in range(3)]
    for pending in view.unbound_pods.values():
        groups.setdefault(sandbox.likeness(pending), []).append(pending)
    for pods in groups.values():
        cursor = iter(names)
        while pods and (name := sandbox.first_fit(pods[0], cursor)):
            del pods[: sandbox.fill(pods, name)]
        zones = count()
        while pods:
            mark, name, template = sandbox.mark(), f"n{len(names)}", templates[next(zones) % 3]
            labels = {**template.labels, m.HOSTNAME: name}
            sandbox.add_node(replace(template, key=name, labels=labels))
            if placed := sandbox.fill(pods, name):
                names.append(name)
                del pods[:placed]
            else:
                sandbox.rollback(mark)


def try_removals(view, how_many):
    sandbox, names = Sandbox(view), list(view.nodes)
    for name in names[-how_many:]:
        mark, pods = sandbox.mark(), sandbox.pods_on(name)
        sandbox.remove_node(name)
        for evicted in pods:
            if target := sandbox.first_fit(evicted, names):
                sandbox.place(evicted, target)
        sandbox.rollback(mark)


def main(nodes=5000):
    gc.disable()
    for with_rules in (False, True):
        print("Half with spread or anti-affinity" if with_rules else "No inter-pod rules")
        view = cluster(nodes, with_rules)
        with timed(f"place {len(view.unbound_pods)} pending pods on {nodes} nodes and new ones"):
            place_pending(view)
        with timed(f"remove {nodes // 5} nodes in turn, place their pods, roll back"):
            try_removals(view, nodes // 5)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
