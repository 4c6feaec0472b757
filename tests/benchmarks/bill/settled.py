"""What a fleet costs once its autoscaler has come to rest, with the real kube-scheduler."""

import asyncio
from contextlib import suppress

from controller.simulation.reconciling import running
from tests.benchmarks.bill.bound import bound
from tests.benchmarks.bill.catalog import GENERAL
from tests.benchmarks.bill.meter import Meter
from tests.benchmarks.bill.report import Result, table, total
from tests.benchmarks.bill.tenant import Deployments, add_agent
from tests.benchmarks.bill.traces import STAGES
from tests.benchmarks.measuring import heading, row

QUIET_SECONDS = 50
START_SECONDS = 10
"""An autoscaler's own start must not count as pods' waiting."""
PATIENCE_SECONDS = 1800


def run(title, contender, stages, folder):
    results = asyncio.run(_measure(title, contender, stages, folder))
    row("", *(name for name, _ in STAGES), "All")
    row("Pods", *(demand.total() for demand in stages))
    table([*results, total(results)], "$ an hour")


async def _measure(title, contender, stages, folder):
    async with contender.running(folder, GENERAL) as (cluster, process):
        heading(f"Settled cost, {title}: {contender.name}, with {contender.platform}")
        meter = Meter(cluster, contender.billed, GENERAL)
        deployments, results = Deployments(cluster, meter), []
        async with running(meter):
            await add_agent(cluster)
            await asyncio.sleep(START_SECONDS)
            for (name, _), demand in zip(STAGES, stages, strict=True):
                await deployments.scale_to(demand)
                outcome = await _settle(contender, cluster, meter)
                _require_health(contender, process)
                fleet = ", ".join(f"{n} {kind}" for kind, n in sorted((+meter.fleet).items()))
                print(f"  {name}, {outcome}: {fleet}", flush=True)
                if crowded_out := len(await cluster.pending_pods("agent")):
                    print(f"    Nodes that filled up before their DaemonSet pod: {crowded_out}")
                costs = meter.hourly_cost(), bound(demand, GENERAL)
                results.append(Result(*costs, meter.take_tally(), len(meter.waiting)))
    return results


async def _settle(contender, cluster, meter):
    began = cluster.clock.monotonic()
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            await contender.until_quiet(cluster, meter, QUIET_SECONDS)
            if meter.waiting:
                # On a busy machine, one pass over a large demand can outlast the quiet.
                await contender.until_quiet(cluster, meter, 3 * QUIET_SECONDS)
            return f"at rest after {max(0, meter.changed_at - began):.0f} s"
    return f"NOT AT REST after {PATIENCE_SECONDS} s"


def _require_health(contender, process):
    """A broken autoscaler looks just like one at rest. Go's controllers outlive their panics."""
    if not process.running or "Observed a panic" in process.output:
        raise RuntimeError(f"{contender.name} has exited or panicked:\n{process.output[-4000:]}")
