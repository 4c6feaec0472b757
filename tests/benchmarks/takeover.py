"""How soon a replica that has waited for the Lease buys a node, on the stand-in server."""

import asyncio
import time

from tests.benchmarks.everything import FLAGS, GIANTS, Everything, giant_pod
from tests.benchmarks.measuring import heading, resident_mib, row
from tests.benchmarks.process import rigged
from tests.testbed.postgres import running_postgres


async def _takeover(design, folder, leaders_store, successors_store):
    async with rigged(design, folder) as rig:
        rig.growing = GIANTS
        await rig.start(*FLAGS, f"--store={leaders_store}", waiting=giant_pod(0))
        leader = rig.process
        await rig.until_idle()
        rig.launch(*FLAGS, f"--store={successors_store}")
        await rig.process.until_output("Waiting for the Lease")
        await asyncio.sleep(3)
        await rig.until_idle()
        waiting_mib = resident_mib(rig.process.pid)

        leader.kill()
        killed = time.perf_counter()
        grown = killed + await rig.reaction(giant_pod(1))
        # A renewal that was under way may arrive just after the kill.
        acquired = next(each for each in rig.server.writes["leases"] if each > killed + 1)
    return f"{grown - acquired:.2f}", f"{grown - killed:.1f}", f"{waiting_mib:.0f}"


def run(nodes, folder, sizes):
    heading(f"The leader of {nodes:,} nodes is killed, and a pod then needs a node")
    row("", "from Lease, s", "from kill, s", "waiting, MiB")
    design = Everything(nodes, sizes=sizes)
    files = folder / "leader.db", folder / "successor.db"
    row("Each has a log of its own", *asyncio.run(_takeover(design, folder / "own", *files)))
    with running_postgres() as server:
        url = server.new_database()
        row("They share PostgreSQL", *asyncio.run(_takeover(design, folder / "shared", url, url)))
