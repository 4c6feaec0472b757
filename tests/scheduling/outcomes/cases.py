"""Clusters in which an autoscaler is known to have misjudged the scheduler, and their controls."""

from dataclasses import replace

from tests.scheduling.outcomes.design import HOST, Design, Group, Workload


def _beside_a_busy_node(name, *workloads, removes):
    load = Workload("load", 2100, on=(0,))
    return Design(name, (Group("a", size=2, minimum=1),), (load, *workloads), removes=removes)


def _three_nodes(name, workload, removes):
    return Design(name, (Group("a", size=3, minimum=2),), (workload,), removes=removes)


_WEB = Workload("web", 400, on=(1,))
_SPREAD = Workload("web", 400, on=(0, 1, 2) * 2, spread=HOST, budget=1)

CASES = (
    _beside_a_busy_node("tolerant", replace(_WEB, tolerates_all=True), removes=0),
    _beside_a_busy_node("skipped", replace(_WEB, tolerates_all=True, skipped=True), removes=1),
    _beside_a_busy_node("protected", replace(_WEB, skipped=True, budget=0), removes=0),
    _beside_a_busy_node("unready", replace(_WEB, never_ready=True, budget=0), removes=0),
    _beside_a_busy_node(
        "always-allow", replace(_WEB, never_ready=True, budget=0, always_allow=True), removes=1
    ),
    _three_nodes("spread", _SPREAD, removes=0),
    _three_nodes("spread-loose", replace(_SPREAD, budget=2), removes=1),
    _three_nodes("spread-honor", replace(_SPREAD, honors_taints=True), removes=1),
    Design(
        "crowded",
        (Group("a", size=3),),
        (
            Workload("load", 2500, on=(0,)),
            Workload("more", 3500, on=(1,)),
            Workload("small", 400, on=(2,)),
            Workload("large", 1500, on=(2,), drain_order=1),
        ),
        removes=0,
    ),
    Design(
        "preemption",
        (Group("a", size=1),),
        (
            Workload("victim", 4000, on=(0,), bare=True, slow_to_stop=True),
            Workload("urgent", 1000, arriving=1, priority="high"),
            Workload("later", 1000, arriving=1, wave=2),
        ),
        buys={},
    ),
    Design(
        "together",
        (Group("small"), Group("big", cpu=8000)),
        (Workload("first", 3000, arriving=1), Workload("second", 2000, arriving=1, near="first")),
        buys={"big": 1},
    ),
    Design(
        "slow-volume",
        (Group("a", size=1),),
        (
            Workload("db", 3000, arriving=1, slow_volume=True),
            Workload("later", 3000, arriving=1, wave=2),
        ),
        buys={"a": 1},
    ),
)
