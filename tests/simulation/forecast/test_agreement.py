"""Each test asks what would happen, does it to a simulated cluster, and compares."""

import asyncio
import json
from collections import Counter

import pytest

from controller.kube.resources import (
    BUFFERS,
    CLAIM_TEMPLATES,
    DAEMON_SETS,
    DEPLOYMENTS,
    DEVICE_CLASSES,
)
from controller.model.events.lifecycle import ViewSynced
from controller.model.events.promises import NodeArrived
from controller.model.events.removal import RemovalDecided
from controller.model.names import ZONE_LABEL
from controller.simulation import kinds
from controller.simulation.documents import dig
from controller.simulation.names import MAX_SIZE, MIN_SIZE
from controller.simulation.provider import BootFault
from controller.simulation.stories.day import PRICE
from tests.demand.test_devices import DRIVER, gpus
from tests.simulation.forecast.manifests import by_group, waiting, workload
from tests.simulator.capacity import BUFFERS_ON, add_claim, claiming
from tests.world import minutes, name_of

pytestmark = pytest.mark.virtual_time


@pytest.fixture
def foresee(world, autoscaler, ask, tmp_path):
    """`happen` makes the change. Returns the answer, once the next 40 minutes have borne it out."""

    async def run(flags, happen, *manifests):
        await autoscaler.run_for(minutes(1))
        if manifests:
            (tmp_path / "manifests.json").write_text("".join(map(json.dumps, manifests)))
            flags = [*flags, "-f", tmp_path / "manifests.json"]
        began, seen = world.clock.now(), len(autoscaler.entries)
        asked = (*flags, f"--at={began.isoformat()}", "--horizon=40m", "-ojson")
        result = ask("what-if", *asked, store=autoscaler.store)
        assert result.out, result.err
        answer = result.json
        await happen()
        await autoscaler.run_for(minutes(40))

        bought, freed = [], []
        for entry in autoscaler.entries[seen:]:
            event, after = entry.event, (entry.time - began).total_seconds()
            if isinstance(event, NodeArrived):
                bought.append((name_of(event.group), after))
            elif isinstance(event, RemovalDecided):
                freed += [(name_of(event.group), after) for each in event.victims if _works(each)]
        for foreseen, happened in ((answer["bought"], bought), (answer["freed"], freed)):
            assert by_group(foreseen) == Counter(group for group, _ in happened)
            times = [each["after_seconds"] for each in foreseen]
            assert times == pytest.approx([after for _, after in happened], abs=45)
        pending = Counter(dig(pod, "metadata.labels.app") for pod in await world.pending_pods())
        assert waiting(answer) == pending
        blamed = [each for each in answer["waiting"] if not each["anyway"]]
        assert result.code == bool(blamed or answer["short_of_room"])
        return answer

    return run


def _works(victim):
    return victim.node and not victim.motive.node_failure


async def test_new_pods_get_the_cheapest_mix_and_the_rest_is_explained(world, autoscaler, foresee):
    await world.add_group("small", replicas=1, annotations={PRICE: "1"})
    await world.add_group("large", node_cpu="16", maximum=1, annotations={PRICE: "3"})
    await world.add_daemon_set("agent")
    await world.add_workload("old", cpu="3")
    await autoscaler.start()
    web, giant = workload("web", fields={"replicas": 7}, cpu="3"), workload("giant", cpu="64")

    async def happen():
        for each in (web, giant):
            await world.create(DEPLOYMENTS, each["metadata"]["name"], spec=each["spec"])

    answer = await foresee([], happen, web, giant)
    assert by_group(answer["bought"]) == {"large": 1, "small": 2}
    assert (answer["hourly"]["now"], answer["hourly"]["extra"]) == (1, 5)
    assert answer["waiting"][0]["reason"]["code"] == "NoGroupCanHelp"


async def test_scaling_in_frees_nodes_but_not_the_one_that_a_budget_keeps(
    world, autoscaler, foresee
):
    nodes = await world.add_group("workers", replicas=4)
    await world.add_workload("web", on=nodes[1:], cpu="3")
    await world.add_workload("db", on=nodes[:1], cpu="100m")
    await world.add_budget("db", min_available=1)
    await autoscaler.start()
    answer = await foresee(["--scale=web=-2"], lambda: world.scale_workload("web", 1))
    assert len(answer["freed"]) == 2 and nodes[0] not in [n["node"] for n in answer["freed"]]


async def test_what_would_happen_anyway_is_told_apart(world, autoscaler, foresee):
    nodes = await world.add_group("workers", replicas=3)
    await world.add_workload("web", on=nodes[:1], cpu="3")
    await world.add_workload("giant", cpu="64")
    await autoscaler.start()
    answer = await foresee(["--scale=web=2"], lambda: world.scale_workload("web", 2))
    assert [each["anyway"] for each in (*answer["freed"], *answer["waiting"])] == [True, True]
    assert (len(answer["spared"]), answer["passed"]) == (1, True)
    assert answer["hourly"]["changed"] == 2 * answer["hourly"]["unchanged"]


@pytest.mark.parametrize("group", [{}, {"kind": "MachinePool", "pool_has_machines": False}])
async def test_a_scale_up_under_way_is_not_bought_twice(world, autoscaler, foresee, group):
    nodes = await world.add_group("workers", replicas=1, boot_seconds=150, **group)
    await world.add_workload("web", on=nodes, cpu="3")
    await autoscaler.start()
    await world.scale_workload("web", 2)
    await autoscaler.until(NodeArrived)
    await world.scale_workload("web", 3)
    answer = await foresee(["--scale=web=4"], lambda: world.scale_workload("web", 4))
    assert [each["anyway"] for each in answer["bought"]] == [True, False]


async def test_a_lost_node_is_replaced_and_a_bare_pod_is_not(world, autoscaler, foresee):
    nodes = await world.add_group("workers", replicas=2)
    await world.add_workload("web", on=nodes, cpu="3")
    await world.add_pod("bare", on=nodes[0])
    await autoscaler.start()
    answer = await foresee([f"--lose=node/{nodes[0]}"], lambda: world.reclaim(nodes[0]))
    assert (by_group(answer["bought"]), answer["not_recreated"]) == (
        {"workers": 1},
        ["default/bare"],
    )


async def test_a_lost_zone_is_tried_in_vain_before_another_takes_over(world, autoscaler, foresee):
    near = await world.add_group("near", replicas=2, zone="a", annotations={PRICE: "1"})
    await world.add_group("far", zone="b", annotations={PRICE: "2"})
    await world.add_workload("web", on=near[:1], cpu="3")
    await world.add_workload("tied", on=near[1:], cpu="3", node_selector={ZONE_LABEL: "a"})
    await autoscaler.start()

    async def happen():
        await world.break_group("near", BootFault.NEVER_BOOTS)
        for node in near:
            await world.reclaim(node)

    answer = await foresee(["--lose=zone/a"], happen)
    assert (by_group(answer["bought"]), waiting(answer)) == ({"far": 1}, {"tied": 1})
    assert answer["longest_wait_seconds"] > 15 * 60
    assert name_of(answer["failed_orders"][0]["group"]) == "near"


async def test_new_bounds_let_one_group_grow_and_another_shrink(world, autoscaler, foresee):
    nodes = await world.add_group("full", replicas=1, maximum=1)
    await world.add_group("idle", replicas=2, minimum=2, taints=["other:NoSchedule"])
    await world.add_workload("web", on=nodes, replicas=3, cpu="3")
    await autoscaler.start()

    async def happen():
        await world.annotate(kinds.MACHINE_DEPLOYMENTS, "full", MAX_SIZE, "5")
        await world.annotate(kinds.MACHINE_DEPLOYMENTS, "idle", MIN_SIZE, "1")

    answer = await foresee(["--max-size=full=5", "--min-size=md/idle=1"], happen)
    assert (by_group(answer["bought"]), by_group(answer["freed"])) == ({"full": 2}, {"idle": 1})


async def test_a_new_price_makes_consolidation_move(world, autoscaler, foresee):
    nodes = await world.add_group("old", replicas=1, annotations={PRICE: "1"})
    await world.add_group("new", annotations={PRICE: "2"})
    await world.add_workload("web", on=nodes, cpu="3")
    await autoscaler.start(consolidate=True)

    async def happen():
        await world.annotate(kinds.MACHINE_DEPLOYMENTS, "new", PRICE, "0.25")

    answer = await foresee(["--price=new=0.25"], happen)
    assert (by_group(answer["freed"]), answer["hourly"]["extra"]) == ({"old": 1}, -0.75)


async def test_a_new_daemon_set_makes_new_nodes_smaller(world, autoscaler, foresee):
    await world.add_group("workers")
    await world.add_group("other", replicas=1, minimum=1, maximum=1, taints=["other:NoSchedule"])
    await autoscaler.start(force_ds=True)
    agent = workload("agent", "DaemonSet", cpu="1")
    web = workload("web", fields={"replicas": 4}, cpu="2")

    async def happen():
        await world.create(DAEMON_SETS, "agent", spec=agent["spec"])
        await world.create(DEPLOYMENTS, "web", spec=web["spec"])

    assert len((await foresee([], happen, agent, web))["bought"]) == 4


async def test_claims_on_devices_get_nodes_and_give_them_up(world, autoscaler, foresee):
    await world.create(DEVICE_CLASSES, DRIVER, spec={})
    await world.add_group("plain", replicas=1, minimum=1)
    await world.add_group("gpu", **gpus(2))
    await add_claim(world, "old", DRIVER)
    await autoscaler.start()
    await world.add_workload("done", replicas=2, **claiming("old"))
    await world.until_running("done", 2)
    train = workload("train", fields={"replicas": 5}, **claiming("new"))
    claim = await world.get(CLAIM_TEMPLATES, "old") | {"metadata": {"name": "new"}}

    async def happen():
        await world.scale_workload("done", 0)
        await add_claim(world, "new", DRIVER)
        await world.create(DEPLOYMENTS, "train", spec=train["spec"])

    answer = await foresee(["--scale=done=0"], happen, train, claim)
    assert by_group(answer["bought"]) == {"gpu": 2}


@pytest.mark.parametrize(("maximum", "short"), [(10, []), (2, ["CapacityBuffer/default/spare"])])
async def test_a_buffer_gets_its_room_or_fails_the_gate(world, autoscaler, foresee, maximum, short):
    await world.add_group("workers", replicas=1, minimum=1, maximum=maximum)
    await autoscaler.start(**BUFFERS_ON)
    web = workload("web", fields={"replicas": 2}, cpu="3")
    of_web = {"apiGroup": "apps", "kind": "Deployment", "name": "web"}
    spec = {"scalableRef": of_web, "percentage": 50}
    buffer = {"kind": "CapacityBuffer", "metadata": {"name": "spare"}, "spec": spec}

    async def happen():
        await world.create(DEPLOYMENTS, "web", spec=web["spec"])
        await world.create(BUFFERS, "spare", spec=spec)

    answer = await foresee([], happen, web, buffer)
    assert len(answer["bought"]) == min(maximum, 3) - 1
    assert [each["owner"] for each in answer["short_of_room"]] == short


async def test_after_a_dry_run_it_says_what_capstan_would_really_do(world, autoscaler, ask):
    nodes = await world.add_group("workers", replicas=1)
    await world.add_workload("web", on=nodes, replicas=2, cpu="3")
    await autoscaler.start(dry_run=True)
    await autoscaler.run_for(minutes(1))
    at = f"--at={world.clock.now().isoformat()}"
    answer = ask("what-if", "--scale=web=3", at, "-ojson", store=autoscaler.store).json
    assert [each["anyway"] for each in answer["bought"]] == [True, False]
    assert answer["assumptions"] == ["Capstan acts, although it was a dry run."]


async def test_the_first_group_to_get_bounds_grows(world, autoscaler, foresee):
    nodes = await world.add_group("fixed", replicas=1, minimum=None, maximum=None)
    await world.add_workload("web", on=nodes, replicas=3, cpu="3")
    await autoscaler.start()

    async def happen():
        await world.annotate(kinds.MACHINE_DEPLOYMENTS, "fixed", MIN_SIZE, "0")
        await world.annotate(kinds.MACHINE_DEPLOYMENTS, "fixed", MAX_SIZE, "5")

    answer = await foresee(["--max-size=fixed=5"], happen)
    assert by_group(answer["bought"]) == {"fixed": 2}


async def test_a_template_that_is_still_being_read_holds_nothing_up(world, autoscaler, ask):
    nodes = await world.add_group("workers", replicas=1)
    await world.add_workload("web", on=nodes, replicas=1, cpu="3")
    never, kind = asyncio.Event(), kinds.INFRA_TEMPLATES.kind
    autoscaler.management.before_write(lambda _: never.wait(), verb="list", kind=kind)
    await autoscaler.start()
    await autoscaler.until(ViewSynced)
    at = f"--at={world.clock.now().isoformat()}"
    answer = ask("what-if", "--scale=web=3", at, "-ojson", store=autoscaler.store).json
    assert by_group(answer["bought"]) == {"workers": 2}
    assert answer["assumptions"] == [
        "The infrastructure template of MachineDeployment/default/workers declares nothing. "
        "Capstan had not read it."
    ]
