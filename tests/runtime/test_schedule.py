"""Which changes to pods are worth a pass, and how soon."""

from datetime import timedelta

import pytest

from controller.model.event import Entry
from controller.model.events.lifecycle import Scope, ViewSynced
from controller.model.facts.pods import Pod, Shape
from controller.planning.plan import Plan
from controller.runtime.schedule import CHURN_INTERVAL, Schedule
from controller.simulation.virtual_time import EPOCH
from controller.state.state import State

SCAN_INTERVAL = timedelta(seconds=10)


def pod(name, **fields):
    return Pod(f"ns/{name}", name, "shape", EPOCH, **fields)


@pytest.mark.parametrize(
    ("known", "change", "wait"),
    [
        ([], pod("new", unschedulable="no room"), timedelta(0)),
        ([pod("old", unschedulable="no room")], pod("new", unschedulable="no room"), timedelta(0)),
        ([pod("old", unschedulable="no room")], pod("new", node="worker"), CHURN_INTERVAL),
        ([pod("old", unschedulable="no room")], pod("new"), CHURN_INTERVAL),
        ([pod("old")], pod("new"), SCAN_INTERVAL),
    ],
)
def test_only_new_demand_is_planned_at_once(known, change, wait):
    state = State()
    for seq, event in enumerate([Shape("shape", "ns"), *known, ViewSynced()], 1):
        state.apply(entry := Entry(seq, EPOCH, event))
    schedule = Schedule(state, SCAN_INTERVAL)
    schedule.notice([entry])
    schedule.planned(Scope.ALL, EPOCH, Plan((), None, next_cursor=0))

    state.apply(entry := Entry(entry.seq + 1, EPOCH, change))
    schedule.notice([entry])

    assert schedule.seconds_to_wait(EPOCH) == wait.total_seconds()


@pytest.mark.parametrize("scope", [Scope.ALL, Scope.SEARCH])
@pytest.mark.parametrize("decisions", [(), ("a decision",)])
def test_a_pass_runs_again_if_its_decisions_never_reach_the_log(scope, decisions):
    state = State()
    state.apply(entry := Entry(1, EPOCH, ViewSynced()))
    schedule = Schedule(state, SCAN_INTERVAL)
    schedule.notice([entry])

    for each in (Scope.ALL, Scope.SEARCH):
        schedule.planned(each, EPOCH, Plan(decisions if each is scope else (), None, next_cursor=0))

    assert schedule.due(EPOCH + timedelta(hours=1)) is (scope if decisions else None)
