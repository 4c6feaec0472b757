"""A replacement on the real control plane, where kube-scheduler decides where the pods go."""

from controller.model.names import ZONE_LABEL
from controller.simulation.documents import dig
from tests.e2e.test_scale_down import GONE, HASTE
from tests.e2e.test_scale_up import decisions, run, until_running
from tests.planning.disruption.consolidation.fleets import priced

__all__ = ["run"]


async def test_four_nodes_become_two_within_a_spread_and_a_budget(real_cluster, capstan, run):
    """The bill falls from 4 to 2.7. It would be 2.4 with both new nodes in the east."""
    nodes, cheaper = [], {"old-east": 0, "old-west": 0, "east": 1, "west": 1}
    for zone, price in (("east", 1.2), ("west", 1.5)):
        where = {"zone": zone, "labels": {ZONE_LABEL: zone}}
        nodes += await real_cluster.add_group(f"old-{zone}", replicas=2, **where, **priced(1))
        await real_cluster.add_group(zone, node_cpu="8", **where, **priced(price))
    await real_cluster.add_workload("web", on=nodes, cpu="3", spread_over=ZONE_LABEL)
    await real_cluster.add_budget("web", max_unavailable=1)
    process = run(*HASTE, "--consolidate", "--consolidation-cooldown=0s")

    async def is_cheaper():
        return {name: len(await real_cluster.machines(name)) for name in cheaper} == cheaper

    await process.until_output(GONE)
    await process.until(is_cheaper)
    await until_running(process, real_cluster, "web", 4)

    homes = [dig(pod, "spec.nodeName") for pod in await real_cluster.running_pods("web")]
    assert [homes.count(node) for node in await real_cluster.node_names()] == [2, 2]
    purchases = [row["data"] for row in await decisions(capstan, "ScaleUpDecided")]
    assert [(len(each["nodes"]), each["pods"]) for each in purchases] == [(1, []), (1, [])]
