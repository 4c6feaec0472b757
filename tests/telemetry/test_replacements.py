"""Costs and replacements as metrics, Kubernetes Events and traces."""

import asyncio

import pytest

from controller.model.events.removal import MachineRemoved, RemovalDecided
from controller.model.events.replacement import ReplacementDecided, ReplacementUndone
from controller.simulation.provider import BootFault
from controller.telemetry.spans import trace_id
from tests.audit.consolidated import PRICED, PRICES, overpriced
from tests.planning.disruption.consolidation.fleets import EAGER
from tests.service import STATUS, kubernetes_events

pytestmark = pytest.mark.virtual_time


def group(name):
    return f"node_group=MachineDeployment/default/{name}"


def outcomes(replica):
    prefix, found = "capstan_replacements_total{outcome=", replica.metrics()
    return {name[len(prefix) : -1]: n for name, n in found.items() if name.startswith(prefix) and n}


async def told(world, reason):
    events = await kubernetes_events(world.workload, reason)
    return sorted({event["involvedObject"]["name"] for event in events} - {STATUS.name})


async def test_costs_and_savings_are_shown_with_consolidation_off(world, replica):
    await overpriced(world)
    await world.add_group("unknown", replicas=1, minimum=1, node_cpu="1")
    await replica.start(**PRICED)
    await asyncio.sleep(400)

    found, old = replica.metrics(), 3 * PRICES["old"]
    assert found[f"capstan_group_hourly_cost{{assumed=false,{group('old')}}}"] == pytest.approx(old)
    assert found[f"capstan_group_unpriced_nodes{{{group('unknown')}}}"] == 1
    saving = found["capstan_consolidation_hourly_saving{assumed=false}"]
    assert saving == pytest.approx(old - 2 * PRICES["new"])
    assert found["cluster_autoscaler_function_duration_seconds_count{function=consolidation}"] > 0
    assert await told(world, "PriceConfigMapInvalid") == ["secret-prices"]
    assert await told(world, "ChosenLast") == ["unknown"]


async def test_a_failure_and_a_probe_are_told_apart_from_a_success(world, replica):
    nodes = await overpriced(world)
    await world.break_group("new", BootFault.OUT_OF_STOCK)
    await replica.start(**PRICED, **EAGER)
    undone = await replica.until_logged(ReplacementUndone)
    await replica.until_logged(ReplacementUndone, 2)
    await asyncio.sleep(60)
    await world.repair_group("new")
    await asyncio.sleep(1200)

    assert outcomes(replica) == {"undone": 1, "probe_undone": 1, "probe_done": 1, "done": 1}
    assert await told(world, "Replacing") == await told(world, "ReplacementUndone") == sorted(nodes)
    assert await told(world, "ProbingStock") == ["new"]
    roots = [span for span in replica.spans if span.name == "replacement"]
    assert [bool(span.error) for span in roots] == [True, True, False, False]
    assert roots[0].error == undone.event.describe()


async def test_one_trace_follows_a_replacement_across_a_crash(world, replica):
    await overpriced(world)
    await replica.start(**PRICED, **EAGER)
    await replica.until_logged(RemovalDecided, 2)
    await replica.kill()
    await replica.start(**PRICED, **EAGER)
    last = await replica.until_logged(MachineRemoved, 3)

    [decided] = replica.logged(ReplacementDecided)
    spans = [span for span in replica.spans if span.trace_id == trace_id("capstan", decided.seq)]
    [root] = [span for span in spans if span.is_root]
    assert (root.name, root.error) == ("replacement", "")
    assert (root.start, root.end) == (decided.time, last.time)
    steps = sorted(span.name for span in spans if span is not root)
    assert steps == ["ReplacementDecided", "removal", "removal", "removal", "scale-up"]
    assert outcomes(replica) == {"done": 1}
