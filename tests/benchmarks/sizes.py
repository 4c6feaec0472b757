"""How time and memory grow with the cluster, on the stand-in server."""

import asyncio
from statistics import median

from controller.kube.resources import NAMESPACES
from tests.benchmarks import manifests as m
from tests.benchmarks.blueprint import NODES_PER_GROUP
from tests.benchmarks.everything import FLAGS, GIANTS, Everything, giant_pod
from tests.benchmarks.measuring import MIB, heading, resident_mib, row
from tests.benchmarks.process import log_size, rigged

REACTIONS = 3
ROOMY_FLAGS = (*FLAGS, "--cores-total=0:1000000")
"""The default of 320,000 cores ends at about 10,000 of these nodes."""


async def _sized(design, folder):
    async with rigged(design, folder) as rig:
        rig.growing = GIANTS
        # A restart tells the cluster by it, before it resumes a watch.
        rig.server.put(NAMESPACES, m.document(NAMESPACES, "kube-system"))
        cold, _ = await rig.start(*ROOMY_FLAGS, waiting=giant_pod(0))
        reactions = []
        for number in range(REACTIONS):
            await rig.until_idle()
            reactions.append(await rig.reaction(giant_pod(1 + number)))
        memory, size = resident_mib(rig.process.pid), log_size(rig).bytes / MIB
        await rig.process.terminate()
        warm, _ = await rig.start(*ROOMY_FLAGS, waiting=giant_pod(1 + REACTIONS))
    seconds = cold, warm, median(reactions)
    return *(f"{each:.2f}" for each in seconds), f"{memory:.0f}", f"{size:.0f}"


def run(nodes, folder, sizes):
    heading("Growth with the cluster, with prices, a buffer and DRA")
    row("", "cold start, s", "restart, s", "reaction, s", "memory, MiB", "log, MiB")
    fifth = max(nodes // 5, NODES_PER_GROUP)
    for title, own_labels, counts in (
        ("Deployments", False, (fifth, nodes, 3 * nodes)),
        ("StatefulSets and one-pod Jobs", True, (fifth, nodes)),
    ):
        for count in counts:
            design = Everything(count, sizes=sizes, own_labels=own_labels)
            row(f"{count:,} nodes, {title}", *asyncio.run(_sized(design, folder / "sizes")))
