"""One story for each rule about the template of a group's next node."""

from controller.simulation.stories.demo import Demo

CRITICAL = "system-node-critical"


async def good_sample(demo: Demo) -> None:
    """A half-drained node does not make its group look roomier than it is."""
    world = demo.world
    [node] = await world.add_group("small", replicas=1, minimum=1, declares="nothing")
    await world.add_group("large", node_cpu="8")
    await world.add_workload("old", cpu="3500m", on=[node])
    await world.cordon(node)
    await world.add_daemon_set("agent", cpu="1")
    await world.add_workload("web", cpu="3500m")
    demo.say("The only small node is cordoned and lacks its 1-CPU agent. A pod needs 3.5 of 4.")
    await demo.autoscaler.start()
    await world.until_running("web", 1)


async def cordoned_group(demo: Demo) -> None:
    """A group whose only node is cordoned can grow, unless --scale-from-unschedulable=false."""
    world = demo.world
    [node] = await world.add_group("workers", replicas=1, minimum=1, declares="nothing")
    await world.cordon(node)
    await world.add_workload("web", cpu="3")
    demo.say("The group declares nothing, and its node is cordoned. First, with the flag off.")
    await demo.autoscaler.start(scale_from_unschedulable=False)
    await demo.wait(1)
    demo.say("Now with the default.")
    await demo.autoscaler.restart(scale_from_unschedulable=True)
    await world.until_running("web", 1)


async def critical_daemon_set(demo: Demo) -> None:
    """A critical DaemonSet counts against a new node even where it is not running."""
    await _absent_daemon_set(demo, CRITICAL, force_ds=False)


async def force_ds(demo: Demo) -> None:
    """With --force-ds, every DaemonSet that matches counts against a new node."""
    await _absent_daemon_set(demo, "", force_ds=True)


async def _absent_daemon_set(demo: Demo, priority_class: str, *, force_ds: bool) -> None:
    world = demo.world
    await world.add_group("small", replicas=1, minimum=1)
    await world.add_group("large", node_cpu="8")
    await world.add_workload("old", cpu="1")
    world.scheduler.refuse("agent")
    await world.add_daemon_set("agent", cpu="1", priority_class=priority_class)
    await demo.wait(5)
    await demo.autoscaler.start(force_ds=force_ds)
    demo.say("A 1-CPU agent has not started on the small node. A pod needs 3.5 of its 4 CPUs.")
    await world.add_workload("web", cpu="3500m")
    await world.until_running("web", 1)


async def from_zero(demo: Demo) -> None:
    """Groups at zero are known by their capacity, architecture, labels, taints and zone."""
    world = demo.world
    role = {"node-role.kubernetes.io/batch": ""}
    await world.add_group("general", zone="a", declares="annotations")
    await world.add_group(
        "arm", zone="b", architecture="arm64", machine_labels=role, machine_taints=["batch"]
    )
    await demo.autoscaler.start()
    demo.say("A pod asks for arm64, the batch role and zone b, and tolerates the batch taint.")
    wanted = {**role, "kubernetes.io/arch": "arm64", "topology.kubernetes.io/zone": "b"}
    await world.add_workload("render", node_selector=wanted, tolerates=["batch"])
    await world.until_running("render", 1)
    demo.say("Another asks for a label that no group declares.")
    await world.add_workload("lost", node_selector={"team": "x"})
    await demo.wait(1)


async def declared(demo: Demo) -> None:
    """With --template-source=declared, a label edited in place takes effect at once."""
    world = demo.world
    await world.add_group("workers", replicas=1, minimum=1, labels={"tier": "silver"})
    await world.add_group("vague", replicas=1, minimum=1, declares="nothing")
    await demo.autoscaler.start(template_source="declared")
    await demo.wait(1)
    demo.say("The workers' label changes from silver to gold, and a pod asks for gold.")
    await world.change_group("workers", labels={"tier": "gold"})
    await world.add_workload("web", node_selector={"tier": "gold"})
    await world.until_running("web", 1)


async def learned_shape(demo: Demo) -> None:
    """A node that offers less than declared is bought once, and the lesson outlives it."""
    world = demo.world
    await world.add_group("small", allocatable={"memory": "14.5Gi"})
    await world.add_group("large", node_memory="32Gi")
    await demo.autoscaler.start()
    demo.say("A pod needs 15Gi. Small nodes declare 16Gi, but only 14.5Gi is allocatable.")
    await world.add_workload("cache", memory="15Gi")
    await world.until_running("cache", 1)
    await world.scale_workload("cache", 0)
    await demo.until_empty("small")
    await demo.until_empty("large")
    demo.say("Both groups are back at zero. Capstan restarts, and the pod returns.")
    await demo.autoscaler.restart()
    await world.scale_workload("cache", 1)
    await world.until_running("cache", 1)


async def boot_taint(demo: Demo) -> None:
    """A node that is Ready but still has its CNI's taint is not bought twice."""
    await demo.world.add_group("workers", boot_taints=["node.cilium.io/agent-not-ready"])
    await demo.autoscaler.start()
    await demo.world.add_workload("web", cpu="3")
    await demo.world.until_nodes("workers", 1)
    demo.say("The node is Ready, but the pod cannot run there until Cilium removes its taint.")
    await demo.world.until_running("web", 1)


async def late_gpu(demo: Demo) -> None:
    """A node whose GPU appears five minutes after Ready is waited for."""
    await demo.world.add_group("gpu", gpus=1, gpu_delay_seconds=300, declares="annotations")
    await demo.autoscaler.start()
    await demo.world.add_workload("train", resources={"nvidia.com/gpu": "1"})
    await demo.world.until_nodes("gpu", 1)
    demo.say("The node is Ready, but its driver has not advertised the GPU.")
    await demo.world.until_running("train", 1)
