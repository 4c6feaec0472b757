"""Replacements on the real control plane, where kube-scheduler decides where the pods go."""

from controller.model.names import ZONE_LABEL
from controller.simulation.documents import dig
from tests.e2e.test_scale_down import GONE, HASTE
from tests.e2e.test_scale_up import assert_replays, decisions, run, until_running
from tests.planning.disruption.consolidation.fleets import priced

__all__ = ["run"]

EAGER = (*HASTE, "--consolidate", "--consolidation-cooldown=0s", "--scale-down-delay-after-add=0s")


async def settle(process, cluster, sizes):
    async def has_settled():
        return {name: len(await cluster.machines(name)) for name in sizes} == sizes

    await process.until_output(GONE)
    await process.until(has_settled)


async def assert_one_replacement_and_no_purchase_for_a_pod(capstan):
    assert len(await decisions(capstan, "ReplacementDecided")) == 1
    assert not any(row["data"]["pods"] for row in await decisions(capstan, "ScaleUpDecided"))
    await assert_replays(capstan)


async def test_three_nodes_become_two_within_a_budget(real_cluster, capstan, run):
    """The bill falls from 3 to 1.8, and the new nodes have no room to spare for a large pod."""
    nodes = await real_cluster.add_group("old", replicas=3, **priced(1))
    await real_cluster.add_group("new", node_cpu="6", **priced(0.9))
    await real_cluster.add_workload("large", on=nodes, cpu="2")
    await real_cluster.add_workload("small", on=nodes, cpu="1500m")
    await real_cluster.add_budget("large", max_unavailable=1)
    process = run(*EAGER)

    await settle(process, real_cluster, {"old": 0, "new": 2})
    for workload in ("large", "small"):
        await until_running(process, real_cluster, workload, 3)
    await assert_one_replacement_and_no_purchase_for_a_pod(capstan)


async def test_pods_that_are_spread_keep_their_zones(real_cluster, capstan, run):
    """The bill falls from 4 to 2.7. It would be 2.4 with both new nodes in the east."""
    nodes = []
    for zone, price in (("east", 1.2), ("west", 1.5)):
        where = {"zone": zone, "labels": {ZONE_LABEL: zone}}
        nodes += await real_cluster.add_group(f"old-{zone}", replicas=2, **where, **priced(1))
        await real_cluster.add_group(zone, node_cpu="8", **where, **priced(price))
    await real_cluster.add_workload("web", on=nodes, cpu="3", spread_over=ZONE_LABEL)
    process = run(*EAGER)

    await settle(process, real_cluster, {"old-east": 0, "old-west": 0, "east": 1, "west": 1})
    await until_running(process, real_cluster, "web", 4)
    homes = [dig(pod, "spec.nodeName") for pod in await real_cluster.running_pods("web")]
    assert [homes.count(node) for node in await real_cluster.node_names()] == [2, 2]
    await assert_one_replacement_and_no_purchase_for_a_pod(capstan)
