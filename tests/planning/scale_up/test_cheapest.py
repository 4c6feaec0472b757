"""The default expander buys the cheapest mix of groups, by prices from either source."""

import pytest

from controller.kube.resources import CONFIG_MAPS
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.pods import Pod, PodController
from controller.model.names import INSTANCE_TYPE_LABEL, INTERRUPTIBLE_LABEL, ZONE_LABEL
from controller.planning.scale_up.mix import NodeType, Wanted, better_than, cheapest_mix
from controller.status.cluster import cluster_status
from tests.benchmarks import burst
from tests.benchmarks.blueprint import burst_size
from tests.planning.disruption.consolidation.fleets import Fleet, priced
from tests.planning.scale_up.test_choice import set_priorities
from tests.world import minutes, name_of, sizes

pytestmark = pytest.mark.virtual_time

HEADER = "instance-type,capacity-type,zone,price\n"


async def bought(world, autoscaler, **settings):
    await autoscaler.start(**settings)
    await autoscaler.run_for(minutes(5))
    assert not await world.pending_pods()
    return {group: size for group, size in (await sizes(world)).items() if size}


@pytest.fixture
async def nine_pods(world):
    await world.add_group("large", node_cpu="16", **priced(1))
    await world.add_group("small", node_cpu="2", **priced(0.2))
    await world.add_workload("web", replicas=9, cpu="2")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"large": 1, "small": 1}),
        ({"expander": "price"}, {"small": 9}),
        ({"expander": "least-waste"}, {"small": 9}),
        ({"expander": "least-nodes"}, {"large": 2}),
    ],
)
async def test_a_mix_is_bought_unless_another_expander_is_named(
    world, autoscaler, nine_pods, settings, expected
):
    assert await bought(world, autoscaler, **settings) == expected


async def test_a_mix_stays_within_a_maximum(world, autoscaler):
    await world.add_group("large", node_cpu="16", maximum=1, **priced(1))
    await world.add_group("small", node_cpu="2", maximum=20, **priced(0.2))
    await world.add_workload("web", replicas=17, cpu="2")
    assert await bought(world, autoscaler) == {"large": 1, "small": 9}


async def test_a_mix_stays_within_the_highest_priority(world, autoscaler, nine_pods):
    await world.add_group("free", node_cpu="32", **priced(0))
    await set_priorities(world, "{10: [large, small], 1: [free]}")
    assert await bought(world, autoscaler, expander="priority,cheapest") == {"large": 1, "small": 1}


async def test_spread_pods_get_a_mix_in_each_zone(world, autoscaler):
    for zone in "ab":
        await world.add_group(f"large-{zone}", node_cpu="16", zone=zone, **priced(1))
        await world.add_group(f"small-{zone}", node_cpu="2", zone=zone, **priced(0.2))
        await world.add_node(f"full-{zone}", node_cpu="1", zone=zone)
    await world.add_workload("web", replicas=18, cpu="2", spread_over=ZONE_LABEL)
    assert await bought(world, autoscaler) == dict.fromkeys(world.groups, 1)


async def test_no_mix_is_bought_that_the_scheduler_would_spoil(world, autoscaler):
    """8 + 2 cores hold them, but the older small pods would take the large node first."""
    await world.add_group("large", node_cpu="8", **priced(1))
    await world.add_group("small", node_cpu="2", boot_seconds=90, **priced(0.6))
    await world.add_workload("early", replicas=4, cpu="1")
    await autoscaler.run_for(minutes(0.1))
    await world.add_workload("late", cpu="6")
    assert await bought(world, autoscaler) == {"large": 2}


async def test_a_group_without_a_price_is_not_free(world, autoscaler, nine_pods):
    await world.add_group("unpriced", node_cpu="18")
    await world.add_group("malformed", node_cpu="18", **priced("0,01"))
    assert await bought(world, autoscaler) == {"large": 1, "small": 1}
    assert problems(autoscaler) == ["MalformedAnnotation", "NoPrice", "NoPrice"]


async def test_without_prices_a_gpu_counts_and_the_reason_says_what_was_assumed(world, autoscaler):
    await world.add_group("gpu", gpus=1)
    await world.add_group("plain", node_cpu="8")
    await world.add_workload("web", cpu="4")
    assert await bought(world, autoscaler) == {"plain": 1}
    [rejected] = autoscaler.events(ScaleUpDecided)[0].rejected
    assert "at an assumed 0.035 a core" in rejected.explain()


def problems(autoscaler):
    status = cluster_status(autoscaler.state, autoscaler.settings, autoscaler.clock.now())
    return sorted(each.reason.code for each in status.problems)


async def publish(world, rows):
    name = {"name": "prices", "namespace": "kube-system"}
    body = {"metadata": name, "data": {"prices.csv": HEADER + rows}}
    await world.workload.create(CONFIG_MAPS, {"apiVersion": "v1", "kind": "ConfigMap", **body})


@pytest.mark.parametrize(
    ("rows", "winner", "named"),
    [
        ("m,on-demand,,1\nm,spot,,0.4\nm,spot,b,0.3", "spot-b", []),
        ("m,on-demand,,1\nm,spot,,0.4\nm,spot,b,0.5", "spot-a", []),
        ("m,on-demand,,1\nm,spot,a,2", "on-demand", ["NoPrice"]),
        ("m,on-demand,,1\nm,spot,,0.4\nm,spot,b,0", "spot-a", ["MalformedPrices", "NoPrice"]),
    ],
)
async def test_the_config_map_goes_by_type_capacity_type_and_zone(
    world, autoscaler, rows, winner, named
):
    await world.add_group("on-demand", zone="a", labels={INSTANCE_TYPE_LABEL: "m"})
    for zone in "ab":
        labels = {INSTANCE_TYPE_LABEL: "m", INTERRUPTIBLE_LABEL: ""}
        await world.add_group(f"spot-{zone}", zone=zone, labels=labels)
    await publish(world, rows)
    await world.add_workload("web")
    assert await bought(world, autoscaler, price_config_map="prices") == {winner: 1}
    assert problems(autoscaler) == named


async def test_a_missing_config_map_is_named_and_stops_no_scale_up(world, autoscaler):
    await world.add_group("a")
    await world.add_workload("web")
    assert await bought(world, autoscaler, price_config_map="prices") == {"a": 1}
    assert problems(autoscaler) == ["PricesMissing"]


async def test_pods_that_complement_each_other_share_nodes():
    wanted = [Wanted((3, 1), 1000, {0, 1, 2}, 1000), Wanted((1, 3), 1000, {0, 1, 2}, 1000)]
    types = [NodeType(100, (3, 1), 9999), NodeType(100, (1, 3), 9999), NodeType(300, (8, 8), 9999)]
    assert [each.type for each in cheapest_mix(wanted, types)] == [2] * 500


@pytest.mark.parametrize(("replicas", "group"), [(1, "small"), (40, "large")])
async def test_the_first_pod_of_many_gets_the_node_that_suits_them_all(replicas, group):
    fleet = Fleet()
    fleet.add_type("large", 0, cores=16, price=1)
    fleet.add_type("small", 0, cores=2, price=0.2)
    fleet.add_pods("web", "", cpu=2000)
    fleet.change(PodController, "ReplicaSet/ns/web", replicas=replicas)
    fleet.change(Pod, "ns/web-0", unschedulable="no room")
    [launch] = fleet.settle().decided(ScaleUpDecided)
    assert (name_of(launch.group), launch.replicas_after) == (group, 1)


async def test_a_burst_of_10000_pods_is_bought_within_a_tenth_of_its_bound():
    *_, ratio = burst.burst(burst.Priced(5000, load=0.97))
    assert float(ratio) <= 1.10


@pytest.mark.parametrize("pods", [80, 8000])
def test_a_mix_that_needs_the_scheduler_to_sort_its_pods_loses_at_any_size(pods):
    wanted = [Wanted(needs, pods, {0, 1, 2}, 110) for needs in ((1, 7), (1, 1))]
    types = [NodeType(price, (8, gib), 9999) for price, gib in ((80, 8), (100, 32), (110, 56))]
    mix = cheapest_mix(wanted, types)
    one_type = cheapest_mix([each._replace(types={1}) for each in wanted], types)
    assert sum(types[n.type].price for n in mix) < sum(types[n.type].price for n in one_type)
    assert better_than(one_type, wanted, types) is None


@pytest.mark.parametrize(("price", "larger"), [(2000, True), (2100, False)])
def test_a_large_order_takes_larger_nodes_that_cost_about_the_same(price, larger):
    wanted = [Wanted(burst_size(number), 40, {0, 1}, 110) for number in range(25)]
    types = [NodeType(1000, (16000, 65536), 999), NodeType(price, (32000, 131072), 999)]
    small = cheapest_mix([each._replace(types={0}) for each in wanted], types)
    found = better_than(small, wanted, types) or small
    assert {node.type for node in found} == {int(larger)}
