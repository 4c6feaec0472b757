"""What a fleet costs over days of changing demand, in the simulator and with default timers."""

from datetime import timedelta

from controller.cli.flags import parse_flags
from controller.simulation.kinds import MACHINES
from controller.simulation.reconciling import running
from controller.simulation.virtual_time import run_in_virtual_time
from tests.benchmarks.bill.bound import bound
from tests.benchmarks.bill.meter import Meter
from tests.benchmarks.bill.report import Result, table
from tests.benchmarks.bill.tenant import Deployments, add_agent, add_groups
from tests.benchmarks.bill.traces import STEP_SECONDS
from tests.benchmarks.measuring import Stopwatch, heading, row
from tests.simulator.autoscaler import Autoscaler
from tests.simulator.embedded import embedded_cluster

STEP_HOURS = STEP_SECONDS / 3600


def run(title, flags, moments, types, folder):
    hours = len(moments) * STEP_HOURS
    heading(f"Cost over {hours:g} simulated hours, {title}: {' '.join(['Capstan', *flags])}")
    with Stopwatch() as watch:
        result = run_in_virtual_time(_live(flags, moments, types, folder))
    row("Pods ordered", len(result.tally.waits) - len(result.tally.replacement_waits))
    table([result], "$")
    row("Processor time of the simulation, s", f"{watch.cpu:.0f}")


async def _live(flags, moments, types, folder):
    async with embedded_cluster() as world:
        await add_groups(world, types)
        await add_agent(world)
        autoscaler, meter = Autoscaler(world, folder / "capstan.db"), Meter(world, MACHINES, types)
        autoscaler.settings = parse_flags(flags, {}, autoscaler.settings).settings
        deployments = Deployments(world, meter)
        async with running(meter):
            await autoscaler.start()
            for demand in moments:
                await deployments.scale_to(demand)
                await autoscaler.run_for(timedelta(seconds=STEP_SECONDS))
                autoscaler.entries.clear()
            await autoscaler.kill()
        least = sum(bound(demand, types) for demand in moments) * STEP_HOURS
        return Result(meter.dollars(), least, meter.take_tally(), len(meter.waiting))
