"""CapacityBuffers and CapacityQuotas. Each node has 4 CPUs."""

import pytest

from controller.kube.resources import BUFFERS, NODES, QUOTAS, RESOURCE_QUOTAS
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import ScaleUpDecided
from controller.simulation.documents import dig
from tests.planning.disruption.consolidation import fleets
from tests.planning.scale_up.outcomes import blockers_by_group
from tests.seeded.setups import SETUPS
from tests.simulator.capacity import (
    BUFFERS_ON,
    add_buffer,
    add_pod_template,
    add_quota,
    conditions,
    message,
)
from tests.world import minutes, sizes

pytestmark = pytest.mark.virtual_time

OF_WEB = {"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"}}


async def replicas_of(world, name):
    return dig(await world.get(BUFFERS, name), "status.replicas")


async def test_room_is_bought_refilled_kept_and_given_up(world, autoscaler, why):
    await world.add_group("a")
    await add_buffer(world, "spare", 3, cpu="1")
    await autoscaler.start(**BUFFERS_ON)
    await autoscaler.run_for(minutes(25))
    status = (await world.get(BUFFERS, "spare"))["status"]
    assert (await world.replicas("a"), status["replicas"]) == (1, 3)
    assert (status["podTemplateRef"], status["podTemplateGeneration"]) == ({"name": "spare"}, 0)
    assert await conditions(world, BUFFERS, "spare") == {
        "ReadyForProvisioning": ("True", "AttributesSetSuccessfully"),
        "LimitedByQuotas": ("False", "ResourceQuotasAllocated"),
        "Provisioning": ("True", "FakePodsInjected"),
    }

    await world.add_workload("web", replicas=2, cpu="1")
    await world.until_running("web", 2, within=5)
    await autoscaler.run_for(minutes(25))
    assert (await world.replicas("a"), autoscaler.events(RemovalDecided)) == (2, [])
    for node in await world.node_names():
        assert "wants spare room for 3 pods" in await why(f"node/{node}")
    assert "and has it" in await why("cb/spare")

    await world.delete(BUFFERS, "spare")
    await autoscaler.restart()
    await world.until_nodes("a", 1, within=minutes(15))


async def test_no_node_goes_whose_pod_the_scheduler_would_put_on_the_buffer(world, autoscaler):
    """The pod would fit beside `base`, but would land on the empty node, again and again."""
    busy, light, _ = await world.add_group("a", replicas=3)
    await world.add_workload("base", on=[busy], cpu="2500m")
    await world.add_workload("web", on=[light], cpu="1")
    await add_buffer(world, "spare", 1, cpu="4")
    await autoscaler.start(**BUFFERS_ON)
    await autoscaler.run_for(minutes(40))
    assert autoscaler.events(RemovalDecided) == autoscaler.events(ScaleUpDecided) == []


async def test_consolidation_leaves_the_room_of_a_buffer(world, autoscaler):
    nodes = await world.add_group("a", replicas=4)
    await world.add_workload("web", on=nodes, cpu="1")
    await add_buffer(world, "spare", 6, cpu="1")
    await autoscaler.start(**BUFFERS_ON, **fleets.EAGER, scale_down_utilization_threshold=0.1)
    await autoscaler.run_for(minutes(40))
    assert (await world.replicas("a"), autoscaler.events(ScaleUpDecided)) == (3, [])


async def two_pods_beside_a_buffer(world, cpu, *, soft_taints):
    """The pods can go to the buffer's empty node, or to two fuller ones."""
    first, _ = await world.add_group("a", replicas=2)
    await world.add_workload("web", on=[first, first], cpu="500m")
    old = await world.add_group("old", replicas=2, minimum=2, maximum=2)
    await world.add_workload("train", on=old, cpu="1200m")
    for node in old if soft_taints else ():
        outdated = {"key": "outdated", "effect": "PreferNoSchedule"}
        await world.patch(NODES, node, spec={"taints": [outdated]})
    await add_buffer(world, "spare", 1, cpu=cpu)


@pytest.mark.parametrize(("cpu", "removals"), [("3200m", 0), ("3", 1)])
async def test_soft_taints_send_no_evicted_pod_into_the_room(world, autoscaler, cpu, removals):
    """Spreading would put one pod beside the buffer. The taints make it two."""
    await two_pods_beside_a_buffer(world, cpu, soft_taints=True)
    await autoscaler.start(**BUFFERS_ON)
    await autoscaler.run_for(minutes(45))

    assert not autoscaler.events(ScaleUpDecided)
    assert len(autoscaler.events(RemovalDecided)) == removals


@pytest.mark.parametrize("soft_taints", [False, True])
async def test_a_scheduler_that_packs_is_trusted_to_spare_the_room(world, autoscaler, soft_taints):
    await two_pods_beside_a_buffer(world, "3200m", soft_taints=soft_taints)
    await autoscaler.start(**BUFFERS_ON, **SETUPS["a scheduler profile"])
    await autoscaler.run_for(minutes(15))

    assert bool(autoscaler.events(RemovalDecided)) != soft_taints


@pytest.mark.parametrize(
    ("replicas", "spec", "wanted"),
    [
        (3, {"percentage": 34}, 2),
        (3, {"percentage": 34, "replicas": 5}, 5),
        (3, {"replicas": 5, "limits": {"cpu": "1100m"}}, 2),
        (0, {"limits": {"cpu": "2", "nvidia.com/gpu": "1"}}, 4),
        (0, {"percentage": 50}, 0),
    ],
)
async def test_the_size_of_a_buffer_for_a_workload(world, autoscaler, replicas, spec, wanted):
    await world.add_group("a", replicas=1)
    await world.add_workload("web", replicas=replicas, cpu="500m")
    await world.create(BUFFERS, "spare", spec=OF_WEB | spec)
    await autoscaler.start(**BUFFERS_ON)
    await autoscaler.run_for(minutes(0.2))
    assert await replicas_of(world, "spare") == wanted


async def test_buffers_share_what_a_resource_quota_leaves(world, autoscaler):
    await world.add_group("a")
    await world.create(RESOURCE_QUOTAS, "team")
    await world.patch(
        RESOURCE_QUOTAS,
        "team",
        status={"hard": {"requests.cpu": "6"}, "used": {"requests.cpu": "2"}},
    )
    for name in ("first", "second"):
        await add_buffer(world, name, 3, cpu="1")
    await autoscaler.start(**BUFFERS_ON)
    await autoscaler.settle()

    assert [await replicas_of(world, name) for name in ("first", "second")] == [3, 1]
    assert "default/team allows 1 of its 3" in await message(
        world, BUFFERS, "second", "LimitedByQuotas"
    )
    assert await world.replicas("a") == 1


async def test_each_bad_buffer_says_why_and_stops_no_other(world, autoscaler):
    await world.add_group("a")
    await add_buffer(world, "sound", 1, cpu="1")
    own = {"podTemplateRef": {"name": "sound"}}
    bad = {
        "PodTemplate default/lost": {"podTemplateRef": {"name": "lost"}, "replicas": 1},
        "Deployment/default/web": OF_WEB | {"replicas": 1},
        "it has no size": own,
        "either podTemplateRef or scalableRef": {"replicas": 1},
        "none of the resources": own | {"limits": {"example.com/x": "1"}},
        "'2GB' is not a quantity": own | {"limits": {"memory": "2GB"}},
        "the limit is 16,384": own | {"replicas": 2**31 - 1},
    }
    for number, spec in enumerate(bad.values()):
        await world.create(BUFFERS, f"bad-{number}", spec=spec)
    await autoscaler.start(**BUFFERS_ON)
    await autoscaler.settle()

    for number, cause in enumerate(bad):
        assert cause in await message(world, BUFFERS, f"bad-{number}", "ReadyForProvisioning")
    assert await world.replicas("a") == 1


async def test_without_its_controller_a_buffer_goes_by_its_status(world, autoscaler):
    await world.add_group("a")
    await add_buffer(world, "spare", 1, cpu="1")
    await add_pod_template(world, "managed", cpu="3")
    await autoscaler.start(capacity_buffer_pod_injection_enabled=True)
    await autoscaler.settle()
    assert await world.replicas("a") == 0

    ready = {"type": "ReadyForProvisioning", "status": "True", "reason": "Theirs"}
    status = {"podTemplateRef": {"name": "managed"}, "replicas": 2, "conditions": [ready]}
    await world.patch(BUFFERS, "spare", status=status)
    await autoscaler.settle()
    assert await world.replicas("a") == 2
    assert await conditions(world, BUFFERS, "spare") == {
        "ReadyForProvisioning": ("True", "Theirs"),
        "Provisioning": ("True", "FakePodsInjected"),
    }


async def test_a_quota_counts_promised_nodes_and_sends_pods_elsewhere(world, autoscaler, why):
    await world.add_group("a", labels={"team": "x"}, replicas=1)
    await world.add_group("b", labels={"team": "x"})
    await world.add_group("c", node_cpu="5", maximum=1)
    await add_quota(world, "team", {"cpu": "13", "nodes": 9}, team="x")
    await autoscaler.start(capacity_quotas_enabled=True)
    await world.add_workload("web", replicas=2, cpu="3")
    await autoscaler.until(ScaleUpDecided)
    await world.scale_workload("web", 6)
    await autoscaler.run_for(minutes(5))

    found = await sizes(world)
    assert (found["a"] + found["b"], found["c"]) == (3, 1)
    assert "allows 13 cpu, 12 are taken" in blockers_by_group(autoscaler)["a"].explain()
    used = dig(await world.get(QUOTAS, "team"), "status.used.resources")
    assert used == {"cpu": "12", "nodes": "3"}
    assert "cpu: 12 of 13" in await why("cq/team")


async def test_a_quota_binds_consolidation_too(world, autoscaler):
    nodes = await world.add_group("a", replicas=1, **fleets.priced(1))
    await world.add_group("b", labels={"spot": "yes"}, **fleets.priced(0.2))
    await world.add_workload("web", on=nodes, cpu="3")
    await add_quota(world, "no-spot", {"nodes": 0}, spot="yes")
    await autoscaler.start(capacity_quotas_enabled=True, **fleets.EAGER)
    await autoscaler.run_for(minutes(10))
    assert await world.replicas("b") == 0

    await world.delete(QUOTAS, "no-spot")
    await world.until_nodes("b", 1)


async def test_a_quota_with_a_bad_selector_says_so_and_limits_nothing(world, autoscaler):
    await world.add_group("a")
    selector = {"matchExpressions": [{"key": "team", "operator": "In"}]}
    await world.create(
        QUOTAS, "bad", spec={"selector": selector, "limits": {"resources": {"nodes": 0}}}
    )
    await world.add_workload("web", cpu="3")
    await autoscaler.start(capacity_quotas_enabled=True)
    await world.until_running("web", 1)
    assert (await conditions(world, QUOTAS, "bad"))["Valid"] == ("False", "ValidationFailed")
    assert "Use In or NotIn with values" in await message(world, QUOTAS, "bad", "Valid")
