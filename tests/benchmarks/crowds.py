"""Crowds of pending pods that a careless planner takes quadratic time over."""

from controller.model.events.lifecycle import Scope
from controller.model.facts.groups import Declaration, Group
from controller.model.facts.pods import HostPort, Pod, Shape
from controller.model.facts.selectors import PodTerm, Spread
from controller.model.names import HOSTNAME_LABEL, ZONE_LABEL
from controller.planning.plan import plan
from tests.benchmarks.measuring import Stopwatch, heading, row
from tests.planning.disruption.sketch import GIB, LONG_AGO, Sketch, selecting

CROWD = {"app": "crowd"}
BY_HOST = PodTerm(HOSTNAME_LABEL, selecting(**CROWD), ("ns",))
BY_ZONE = PodTerm(ZONE_LABEL, selecting(**CROWD), ("ns",))


def add_empty_group(sketch, name, cpu=4000, maximum=10_000, **labels):
    declaration = Declaration({"cpu": cpu, "memory": 16 * GIB}, labels=labels)
    sketch.add_group(name, 0, declaration=declaration)
    sketch.change(Group, f"MachineDeployment/ns/{name}", maximum=maximum)


def add_pending(sketch, name, count=1, cpu=100, **fields):
    sketch.log(Shape(name, "ns", requests={"cpu": cpu, "pods": 1}, **{"labels": CROWD, **fields}))
    keys = (f"ns/{name}-{index}" for index in range(count))
    sketch.log(*(Pod(key, key, name, LONG_AGO, unschedulable="full") for key in keys))


def _three_zones():
    """And one full node, which keeps the least count of a spread over hosts at zero."""
    sketch = Sketch(max_nodes_per_scaleup=0)
    sketch.add_group("full", 1, {"cpu": 0})
    for zone in "abc":
        add_empty_group(sketch, zone, **{ZONE_LABEL: zone})
    return sketch.settle()


def _one_shape(**fields):
    def build(pods):
        sketch = _three_zones()
        add_pending(sketch, "crowd", pods, **fields)
        return sketch

    return build


def _many_shapes(cpu=100, **fields):
    def build(pods):
        sketch = _three_zones()
        for index in range(pods):
            add_pending(sketch, f"crowd{index}", cpu=cpu + index, **fields)
        return sketch

    return build


def _couples(pods):
    sketch = _three_zones()
    for index in range(pods // 2):
        leader = {"app": f"leader{index}"}
        beside = PodTerm(HOSTNAME_LABEL, selecting(**leader), ("ns",))
        add_pending(sketch, f"leader{index}", cpu=1000 + index, labels=leader)
        add_pending(sketch, f"follower{index}", cpu=1500, affinity=(beside,))
    return sketch


CROWDS = {
    "Spread over hosts": _one_shape(spread=(Spread(BY_HOST),)),
    "Spread over zones, one to a host": _one_shape(
        spread=(Spread(BY_ZONE),), anti_affinity=(BY_HOST,)
    ),
    "All different, with one anti-affinity": _many_shapes(anti_affinity=(BY_HOST,)),
    "All different, with one spread": _many_shapes(spread=(Spread(BY_HOST),)),
    "All different, with one host port": _many_shapes(host_ports=(HostPort(443),)),
    "All different, each filling a node": _many_shapes(cpu=2100),
    "Couples, each of which needs one node": _couples,
}


def pods_that_fit_no_group(count):
    """As many shapes as groups, and no shape fits any group."""
    sketch = Sketch()
    for index in range(count):
        add_empty_group(sketch, f"g{index}", cpu=4000 + index)
    for index in range(count):
        add_pending(sketch, f"huge{index}", cpu=9000 + index)
    return sketch


def one_pass(sketch):
    decisions = plan(sketch.state, sketch.settings, sketch.now, Scope.GROWTH).decisions
    sketch.log(*decisions)
    return decisions


def _seconds(sketch):
    with Stopwatch() as watch:
        one_pass(sketch)
    return watch.cpu


def run(pods=1000, groups=200):
    heading(f"Crowds of {pods:,} pending pods, beside crowds of a tenth")
    row("", "plan, s", "÷ a tenth's", "next pass, s", "÷ a tenth's")
    for title, build in CROWDS.items():
        few, many = build(pods // 10), build(pods)
        pairs = [(_seconds(few), _seconds(many)) for _ in range(2)]
        row(title, *(cell for a, b in pairs for cell in (f"{b:.2f}", f"{b / a:.1f}")))

    heading(f"{groups} shapes that fit none of {groups} groups")
    sketch = pods_that_fit_no_group(groups)
    with Stopwatch() as first:
        while one_pass(sketch):
            pass
    later = _seconds(sketch)
    row("Until each has its answer, s", f"{first.cpu:.2f}")
    row("Each later pass, s, and ÷ the above", f"{later:.3f}", f"{later / first.cpu:.3f}")
