"""The picture of a group's next node."""

import asyncio

import pytest

from controller.kube.resources import NODES, PODS
from controller.model.events.promises import NodeDidNotHelp, PromiseBroken
from controller.model.events.scale_up import ReplicasWritten, ScaleUpDecided
from controller.model.reasons.templates import (
    FromDeclaration,
    FromFallbackNode,
    FromLearnedShape,
    FromLiveNode,
    NewNodeDidNotHelp,
    NoTemplate,
)
from controller.simulation import kinds
from tests.planning.scale_up.outcomes import assessment, blockers_by_group
from tests.world import minutes, sizes

pytestmark = pytest.mark.virtual_time

ZONE = "topology.kubernetes.io/zone"
CSI_ZONE = "topology.ebs.csi.aws.com/zone"
OPTION = "cluster.x-k8s.io/autoscaling-options-"


async def empty(world, group):
    await world.scale_group(group, 0)
    await world.until_nodes(group, 0)


def sources(autoscaler):
    return [decided.template_source for decided in autoscaler.events(ScaleUpDecided)]


async def test_a_good_node_is_preferred_to_the_declaration(world, autoscaler):
    [node] = await world.add_group("a", replicas=1)
    await world.add_workload("web", replicas=2, cpu="3")
    await autoscaler.start()
    await world.until_running("web", 2)
    assert sources(autoscaler) == [FromLiveNode(node)]


@pytest.mark.parametrize("not_ready_seconds", [0, 300])
async def test_a_node_that_offers_less_than_declared_is_bought_once(
    world, autoscaler, not_ready_seconds
):
    real = {"memory": "14.5Gi"}
    await world.add_group("small", allocatable=real, not_ready_seconds=not_ready_seconds)
    await world.add_group("big", node_memory="32Gi")
    await autoscaler.start()
    await world.add_workload("cache", memory="15Gi")
    await world.until_running("cache", 1)
    assert await sizes(world) == {"small": 1, "big": 1}
    [found] = autoscaler.events(NodeDidNotHelp)
    assert (found.workload, found.cause.code) == ("deployment/default/cache", "NotEnough")

    await world.scale_workload("cache", 0)
    await empty(world, "small")
    await empty(world, "big")
    await autoscaler.restart()
    await world.scale_workload("cache", 1)
    await world.until_running("cache", 1)
    assert await sizes(world) == {"small": 0, "big": 1}
    assert isinstance(sources(autoscaler)[-1], FromLearnedShape)


async def test_a_declared_reservation_saves_even_that_node(world, autoscaler):
    reserved = {"capstan.cluster.x-k8s.io/reserved": "memory=1536Mi"}
    await world.add_group("small", allocatable={"memory": "14.5Gi"}, annotations=reserved)
    await world.add_group("big", node_memory="32Gi")
    await autoscaler.start()
    await world.add_workload("cache", memory="15Gi")
    await world.until_running("cache", 1)
    assert await sizes(world) == {"small": 0, "big": 1}


async def test_an_older_node_does_not_overrule_what_a_newer_one_taught(world, autoscaler):
    [old] = await world.add_group("a", replicas=1)
    await world.add_workload("filler", cpu="3", on=[old])
    await world.change_group("a", allocatable={"cpu": "3"})
    await autoscaler.start()
    await world.add_workload("web", cpu="3500m")
    await autoscaler.until(NodeDidNotHelp)

    await world.mark((await world.machine_names("a"))[-1])
    await world.scale_group("a", 1)
    await autoscaler.run_for(minutes(30))
    assert await world.node_names("a") == [old]


@pytest.mark.parametrize(
    ("priority_class", "force_ds", "replicas"),
    [("system-node-critical", False, 1), ("", True, 1), ("", False, 2)],
)
async def test_a_daemon_set_absent_from_the_sample(
    world, autoscaler, priority_class, force_ds, replicas
):
    await world.add_group("a", replicas=1)
    await world.add_workload("filler", cpu="1")
    world.scheduler.refuse("agent")
    await world.add_daemon_set("agent", cpu="1", priority_class=priority_class)
    await autoscaler.run_for(minutes(5))
    await autoscaler.start(force_ds=force_ds)
    await world.add_workload("web", cpu="3500m")
    await autoscaler.run_for(minutes(0.5))
    assert await world.replicas("a") == replicas


async def test_daemon_sets_count_once_and_only_where_they_match(world, autoscaler):
    await world.add_group("a", replicas=1)
    await world.add_daemon_set("agent", cpu="1", priority_class="system-node-critical")
    await world.add_daemon_set("gpu-driver", cpu="2", node_selector={"gpu": "yes"})
    await world.until_running("agent", 1)
    await autoscaler.start(force_ds=True)
    await world.add_workload("web", replicas=2, cpu="3")
    await world.until_running("web", 2)
    assert await world.replicas("a") == 2


async def test_a_half_drained_node_does_not_look_roomier(world, autoscaler):
    [node] = await world.add_group("a", replicas=1, declares="nothing")
    world.scheduler.refuse("agent")
    await world.add_daemon_set("agent", cpu="1")
    await world.cordon(node)
    await autoscaler.run_for(minutes(5))
    await autoscaler.start()
    await world.add_workload("web", cpu="3500m")
    await autoscaler.settle()
    assert await world.replicas("a") == 1
    assert blockers_by_group(autoscaler, "web")["a"].code == "NotEnough"


async def test_a_daemon_set_that_took_a_new_node_s_room_is_never_forgotten(world, autoscaler):
    [old] = await world.add_group("a", replicas=1)
    await world.add_workload("filler", cpu="3500m", on=[old])
    await world.change_group("a", boot_taints=["node.cilium.io/agent-not-ready"])
    await world.add_daemon_set("agent", cpu="1", tolerates=[""])
    await autoscaler.run_for(minutes(5))
    await autoscaler.start()
    await world.add_workload("web", cpu="3500m")
    await world.until_nodes("a", 2)
    await autoscaler.settle()

    await world.mark((await world.machine_names("a"))[-1])
    await world.scale_group("a", 1)
    await autoscaler.run_for(minutes(30))
    assert len(autoscaler.events(ScaleUpDecided)) == 1


@pytest.mark.parametrize("taint_first", [True, False])
async def test_a_one_off_taint_does_not_outlive_its_node(world, autoscaler, taint_first):
    [node] = await world.add_group("a", replicas=1)
    if taint_first:
        await world.taint(node, "debugging")
    await autoscaler.start()
    if not taint_first:
        await world.taint(node, "debugging")
    await autoscaler.settle()
    await empty(world, "a")

    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1)
    assert await world.replicas("a") == 1


async def test_a_taint_that_nodes_are_born_with_is_learned(world, autoscaler):
    await world.add_group("a", taints=["dedicated=batch"])
    await world.annotate(
        kinds.MACHINE_DEPLOYMENTS, "a", "capacity.cluster-autoscaler.kubernetes.io/taints", None
    )
    await autoscaler.start()
    await world.add_workload("web", cpu="3")
    await autoscaler.until(NodeDidNotHelp)
    await empty(world, "a")
    await autoscaler.settle()

    assert await world.replicas("a") == 0
    assert blockers_by_group(autoscaler)["a"].code == "TaintNotTolerated"


@pytest.mark.parametrize("edit", ["start_rollout", "change_group"])
async def test_what_was_learned_goes_when_the_template_changes(world, autoscaler, edit):
    await world.add_group("a", replicas=1)
    await autoscaler.start()
    await empty(world, "a")
    await getattr(world, edit)("a", node_cpu="16")
    await world.add_workload("web", cpu="12")
    await world.until_running("web", 1)
    assert sources(autoscaler) == [FromDeclaration()]


async def test_what_was_learned_expires_when_asked_to(world, autoscaler):
    await world.add_group("a", replicas=1)
    await autoscaler.start(node_info_cache_expire_time="1h")
    await empty(world, "a")
    await autoscaler.run_for(minutes(61))
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1)
    assert sources(autoscaler) == [FromDeclaration()]


async def test_nodes_of_an_old_revision_do_not_describe_new_ones(world, autoscaler):
    await world.add_group("a", replicas=1, strategy="OnDelete")
    await autoscaler.start()
    await world.start_rollout("a", node_cpu="16")
    await world.add_workload("web", cpu="12")
    await world.until_running("web", 1)
    assert await world.replicas("a") == 2


@pytest.mark.parametrize(("allowed", "replicas"), [(True, 2), (False, 1)])
async def test_a_group_whose_only_node_is_cordoned(world, autoscaler, allowed, replicas):
    [node] = await world.add_group("a", replicas=1, declares="nothing")
    await world.cordon(node)
    await world.add_workload("web", cpu="3")
    await autoscaler.start(scale_from_unschedulable=allowed)
    await autoscaler.settle()

    assert await world.replicas("a") == replicas
    assert sources(autoscaler) == [FromFallbackNode(node)] * allowed


async def test_an_unready_node_is_a_sample_of_last_resort(world, autoscaler):
    [node] = await world.add_group("a", replicas=1, declares="nothing")
    await autoscaler.run_for(minutes(20))
    await world.set_node_ready(node, False)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.until_running("web", 1)
    assert sources(autoscaler) == [FromFallbackNode(node)]


@pytest.mark.parametrize(
    ("pod", "blocker"),
    [
        ({"node_selector": {"node-role.kubernetes.io/batch": ""}}, None),
        ({"node_selector": {"kubernetes.io/arch": "arm64"}}, None),
        ({"node_selector": {"kubernetes.io/arch": "amd64"}}, "arch"),
        ({"node_selector": {"team": "x"}}, "team"),
        ({"tolerates": []}, "dedicated"),
        ({"resources": {"ephemeral-storage": "1Gi"}}, "unknown"),
    ],
)
async def test_a_group_at_zero_is_known_by_what_reaches_its_nodes(world, autoscaler, pod, blocker):
    await world.add_group(
        "a",
        architecture="arm64",
        machine_labels={"node-role.kubernetes.io/batch": "", "team": "x"},
        machine_taints=["dedicated=batch"],
    )
    await world.add_workload("web", **{"tolerates": ["dedicated"], **pod})
    await autoscaler.start()
    await autoscaler.settle()

    assert await world.replicas("a") == (blocker is None)
    if blocker:
        assert blocker in blockers_by_group(autoscaler)["a"].explain()
    else:
        assert await world.running_pods("web")


async def test_annotations_beat_the_infrastructure_template(world, autoscaler):
    await world.add_group("a", annotations={"capacity.cluster-autoscaler.kubernetes.io/cpu": "2"})
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await autoscaler.settle()
    assert blockers_by_group(autoscaler)["a"].code == "NotEnough"


async def test_an_unreadable_infrastructure_template_degrades_only_its_groups(world, autoscaler):
    await world.add_group("published")
    await world.add_group("annotated", declares="annotations")
    autoscaler.management.refuse(403, kind=kinds.INFRA_TEMPLATES.kind)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.until_running("web", 1)

    assert await sizes(world) == {"published": 0, "annotated": 1}
    blocker = assessment(autoscaler, "published").blocker
    assert isinstance(blocker, NoTemplate)
    assert blocker.infrastructure_error


@pytest.mark.parametrize("known_by", ["a sibling", "a mapping"])
async def test_a_volume_wakes_the_group_in_its_zone(world, autoscaler, known_by):
    mapping = {"capstan.cluster.x-k8s.io/zone-labels": CSI_ZONE} if known_by == "a mapping" else {}
    await world.add_group(
        "za", replicas=int(not mapping), zone="a", undeclared_labels={CSI_ZONE: "a"}
    )
    await world.add_group("zb", zone="b", undeclared_labels={CSI_ZONE: "b"}, annotations=mapping)
    await world.add_volume("data", topology={CSI_ZONE: "b"})
    await world.add_workload("db", claims=["data"])
    await autoscaler.start()
    await world.until_running("db", 1)
    assert await sizes(world) == {"za": int(not mapping), "zb": 1}


async def test_a_zone_label_that_cannot_be_inferred_is_named(world, autoscaler):
    await world.add_group("za", replicas=1, zone="1", undeclared_labels={CSI_ZONE: "west-1"})
    await world.add_group("zb", zone="2", undeclared_labels={CSI_ZONE: "west-2"})
    await world.add_volume("data", topology={CSI_ZONE: "west-2"})
    await world.add_workload("db", claims=["data"])
    await autoscaler.start()
    await autoscaler.settle()

    assert await sizes(world) == {"za": 1, "zb": 0}
    assert CSI_ZONE in blockers_by_group(autoscaler)["zb"].explain()


@pytest.mark.parametrize("per_group", [False, True])
async def test_a_declared_template_follows_an_edit_in_place(world, autoscaler, per_group):
    option = {f"{OPTION}templatesource": "declared"} if per_group else {}
    [old] = await world.add_group("a", replicas=1, labels={"tier": "old"}, annotations=option)
    await autoscaler.start(template_source="auto" if per_group else "declared")
    await world.change_group("a", labels={"tier": "new"})
    await autoscaler.settle()
    [warning] = assessment(autoscaler, "a").warnings
    assert (warning.node, warning.differences) == (old, ("label tier",))

    await world.add_workload("web", node_selector={"tier": "new"})
    await world.until_running("web", 1)
    assert sources(autoscaler) == [FromDeclaration()]


async def test_a_group_that_declares_too_little_is_named(world, autoscaler):
    await world.add_group("a", replicas=1, declares="nothing")
    await autoscaler.start(template_source="declared")
    await autoscaler.settle()
    assert assessment(autoscaler, "a").blocker == NoTemplate(("cpu", "memory"), declared_only=True)


async def test_a_wrong_declaration_costs_one_node_and_is_named(world, autoscaler):
    await world.add_group("a", allocatable={"cpu": "3"})
    await world.add_workload("web", cpu="3500m")
    await autoscaler.start(template_source="declared")
    await autoscaler.run_for(minutes(60))

    assert await world.replicas("a") == 1
    assert isinstance(blockers_by_group(autoscaler)["a"], NewNodeDidNotHelp)


@pytest.mark.parametrize("pod", [{"replicas": 2, "one_per": ZONE}, {"claims": ["data"]}])
async def test_a_wrongly_declared_zone_does_not_run_away(world, autoscaler, pod):
    await world.add_group("za", replicas=1, maximum=1, zone="a")
    await world.add_group("zb", zone="b", undeclared_labels={ZONE: "a"})
    await world.add_volume("data", topology={ZONE: "b"})
    await world.add_workload("web", **pod)
    await autoscaler.start(template_source="declared")
    await autoscaler.run_for(minutes(60))
    assert await world.replicas("zb") == 1


@pytest.mark.parametrize(
    ("node", "settings"),
    [
        ({"not_ready_seconds": 200}, {}),
        ({"boot_taints": ["node.cilium.io/agent-not-ready"]}, {}),
        ({"boot_taints": ["ebs.csi.aws.com/agent-not-ready:NoExecute"]}, {}),
        ({"boot_taints": ["node.cluster.x-k8s.io/uninitialized"]}, {}),
        ({"boot_taints": ["startup-taint.cluster-autoscaler.kubernetes.io/x"]}, {}),
        ({"boot_taints": ["ignore-taint.cluster-autoscaler.kubernetes.io/x"]}, {}),
        ({"boot_taints": ["warming"]}, {"startup_taint": ("warming",)}),
        ({"boot_taints": ["acme.example/warming"]}, {"startup_taint_prefix": ("acme.",)}),
    ],
)
async def test_a_promise_holds_while_its_node_starts(world, autoscaler, node, settings):
    await world.add_group("a", **node)
    await world.add_group("wasteful", node_cpu="64")
    await world.add_workload("web", cpu="3")
    await autoscaler.start(**settings)
    await world.until_running("web", 1)
    await world.scale_workload("web", 2)
    await world.until_running("web", 2)
    await autoscaler.settle()
    assert await sizes(world) == {"a": 2, "wasteful": 0}


async def test_a_second_pod_during_the_boot_gets_a_second_node(world, autoscaler):
    await world.add_group("a", boot_taints=["node.cilium.io/agent-not-ready"])
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.until_nodes("a", 1)
    await world.scale_workload("web", 2)
    await autoscaler.until(ReplicasWritten, 2, within=minutes(0.1))
    await autoscaler.settle()
    assert await world.replicas("a") == 2


async def test_an_unknown_boot_taint_costs_no_second_node_and_is_unlearned(world, autoscaler):
    await world.add_group("a", boot_taints=["acme.example/warming"])
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.until_running("web", 1)
    assert await world.replicas("a") == 1

    await world.scale_workload("web", 2)
    await world.until_running("web", 2)


@pytest.mark.parametrize("gpu_type", ["nvidia.com/gpu", "amd.com/gpu"])
@pytest.mark.parametrize("lose_log", [False, True])
async def test_a_gpu_that_appears_late_is_waited_for(world, autoscaler, gpu_type, lose_log):
    await world.add_group(
        "g", gpus=1, gpu_type=gpu_type, gpu_delay_seconds=300, declares="annotations"
    )
    await world.add_workload("train", resources={gpu_type: "1"})
    await autoscaler.start()
    await world.until_nodes("g", 1)
    await autoscaler.restart(lose_log=lose_log)
    await world.until_running("train", 1)
    assert await world.replicas("g") == 1

    await world.scale_workload("train", 2)
    await world.until_running("train", 2)
    assert await world.replicas("g") == 2


async def test_a_node_is_not_judged_before_cluster_api_has_labelled_it(world, autoscaler):
    role = {"node-role.kubernetes.io/batch": ""}
    await world.add_group("a", machine_labels=role)
    await world.add_group("wasteful", machine_labels=role, node_cpu="64")
    await world.add_workload("web", cpu="3", node_selector=role)
    await autoscaler.start()
    await autoscaler.run_for(minutes(0.5))
    world.cluster_api_connection.lag("", 60)
    await world.until_running("web", 1)

    assert await sizes(world) == {"a": 1, "wasteful": 0}
    assert not autoscaler.events(NodeDidNotHelp)


@pytest.mark.parametrize("source", ["auto", "declared"])
async def test_what_admission_adds_to_a_daemon_set_costs_one_node_at_most(
    world, autoscaler, source
):
    await world.add_group("a", not_ready_seconds=30)
    await world.add_daemon_set("agent", cpu="100m", tolerates=[""])
    await world.add_workload("web", cpu="3500m")
    await autoscaler.start(template_source=source)
    await world.until(lambda: world.pods("agent"))
    [agent] = await world.pods("agent")
    await world.patch(PODS, agent["metadata"]["name"], spec={"overhead": {"cpu": "900m"}})
    await autoscaler.run_for(minutes(30))

    assert await world.replicas("a") == 1
    assert [found.cause.code for found in autoscaler.events(NodeDidNotHelp)] == ["NotEnough"]


async def test_a_device_that_no_pod_asks_for_is_unlearned_and_not_waited_for(world, autoscaler):
    [node] = await world.add_group("a", replicas=1)
    await world.patch(NODES, node, status={"allocatable": {"example.com/fuse": "1"}})
    await autoscaler.start()
    await autoscaler.settle()
    await world.add_workload("web", replicas=2, cpu="3")
    await autoscaler.run_for(minutes(20))

    assert await world.replicas("a") == 2
    assert not autoscaler.events(PromiseBroken)


async def test_a_learned_device_that_a_pod_asks_for_is_waited_for(world, autoscaler):
    late = {"gpus": 1, "gpu_type": "example.com/fpga", "gpu_delay_seconds": 300}
    await world.add_group("a", replicas=1, declares="nothing", **late)
    await asyncio.sleep(300)
    await autoscaler.start()
    await world.add_workload("web", replicas=2, resources={"example.com/fpga": "1"})
    await world.until_running("web", 2)

    assert await world.replicas("a") == 2
    assert not autoscaler.events(NodeDidNotHelp)


@pytest.mark.parametrize("new_nodes_get_it", [True, False])
async def test_a_label_that_an_older_node_gains_later_is_tried_once(
    world, autoscaler, new_nodes_get_it
):
    feature = {"feature": "avx"}
    [older] = await world.add_group("a", replicas=1, minimum=1)
    await world.add_workload("base", on=[older], cpu="3")
    await autoscaler.start(scale_down_enabled=True, scale_down_unneeded_time="1m")
    await world.scale_group("a", 2)
    await world.until_nodes("a", 2)
    await world.until_nodes("a", 1)
    await autoscaler.settle()

    await world.change_group("a", undeclared_labels=feature if new_nodes_get_it else {})
    await world.patch(NODES, older, metadata={"labels": feature})
    await world.add_workload("web", cpu="3", node_selector=feature)
    await autoscaler.run_for(minutes(30))

    assert len(autoscaler.events(ScaleUpDecided)) == 1
    assert len(await world.running_pods("web")) == new_nodes_get_it


async def test_templates_that_are_never_listed_hold_up_no_other_group(world, autoscaler):
    await world.add_group("published")
    await world.add_group("annotated", declares="annotations")
    autoscaler.management.before_write(
        lambda _: asyncio.Event().wait(), verb="list", kind=kinds.INFRA_TEMPLATES.kind
    )
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await autoscaler.until(ReplicasWritten, within=minutes(0.25))

    assert await sizes(world) == {"published": 0, "annotated": 1}
