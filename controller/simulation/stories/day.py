"""One working day of a shop's cluster."""

from datetime import timedelta

from controller.kube.resources import PODS
from controller.simulation.documents import name_of
from controller.simulation.provider import BootFault
from controller.simulation.stories.demo import Demo

PRICE = "capstan.cluster.x-k8s.io/price"
CONSOLIDATE = "cluster.x-k8s.io/autoscaling-options-consolidate"
BATCH = {"pool": "batch"}
WEB = {"pool": "web"}


async def day(demo: Demo) -> None:
    """A day: burst, failed boot, return to spot, rollout and blocked drain."""
    world = demo.world
    await world.add_group("web", replicas=2, minimum=2, labels=WEB, annotations={PRICE: "0.2"})
    await world.add_group("spot", labels=BATCH, annotations={PRICE: "0.05"})
    fallback = {PRICE: "0.17", CONSOLIDATE: "true"}
    await world.add_group("on-demand", labels=BATCH, annotations=fallback)
    await world.add_daemon_set("node-agent", priority_class="system-node-critical")
    await world.add_workload("shop", replicas=4, cpu="1500m", node_selector=WEB)
    await demo.autoscaler.start(expander="price,least-waste")
    demo.say("The shop runs on two web nodes. Groups spot and on-demand are at zero.")

    await _burst(demo)
    await _failed_boot(demo)
    await _return_to_spot(demo)
    await _rollout(demo)
    await _evening(demo)
    await demo.wait_until(23, 59)


async def _burst(demo: Demo) -> None:
    await demo.wait_until(8)
    demo.say("Morning traffic: the shop goes from 4 pods to 8.")
    await demo.world.scale_workload("shop", 8)
    await demo.wait(0.3)
    demo.say("Capstan is killed and restarted, and a waiting pod gets a new name.")
    await demo.autoscaler.restart()
    await demo.world.delete(PODS, name_of((await demo.world.pending_pods("shop"))[0]))
    await demo.world.until_running("shop", 8)


async def _failed_boot(demo: Demo) -> None:
    world = demo.world
    await demo.wait_until(10, 30)
    demo.say("A report needs a batch node. The spot instance hangs without an error.")
    await world.break_group("spot", BootFault.NEVER_BOOTS, "The instance is pending")
    await world.add_workload("report", cpu="3", node_selector=BATCH)
    await world.until_running("report", 1, within=timedelta(minutes=30))


async def _return_to_spot(demo: Demo) -> None:
    world = demo.world
    await demo.wait_until(10, 48)
    demo.say("Spot instances boot again, and consolidation is on for on-demand.")
    await world.repair_group("spot")
    await demo.wait_until(12)
    demo.say("The report is done.")
    await world.scale_workload("report", 0)


async def _rollout(demo: Demo) -> None:
    await demo.wait_until(14)
    demo.say("The web nodes are upgraded one by one. The surge nodes are enough.")
    await demo.world.start_rollout("web")


async def _evening(demo: Demo) -> None:
    world = demo.world
    await demo.wait_until(19)
    demo.say("Evening: the shop is back to 4 pods. Backup hooks guard its Machines.")
    machines = await world.machine_names("web")
    for machine in machines:
        await world.hook(machine, "pre-drain")
    await world.scale_workload("shop", 4)
    await demo.wait_until(20)
    demo.say("The backups finish, and their hooks are released.")
    for machine in machines:
        await world.hook(machine, "pre-drain", held=False)


async def one_pod(demo: Demo) -> None:
    """One pending pod gets one node, which goes again when the pod does."""
    await demo.world.add_group("workers")
    await demo.autoscaler.start()
    demo.say("A pod that needs 3 CPUs finds no node.")
    await demo.world.add_workload("web", cpu="3")
    await demo.world.until_running("web", 1)
    demo.say("The pod runs. A little later it is no longer wanted.")
    await demo.world.scale_workload("web", 0)
    await demo.until_empty("workers")


async def stock_out(demo: Demo) -> None:
    """The provider has no spot instances, and another group takes over within seconds."""
    world = demo.world
    await world.add_group("spot", annotations={PRICE: "0.05"})
    await world.add_group("on-demand", annotations={PRICE: "0.17"})
    await demo.autoscaler.start(expander="price")
    demo.say("A report needs a node, and the cloud has run out of spot instances.")
    await world.break_group("spot", BootFault.OUT_OF_STOCK)
    await world.add_workload("report", cpu="3")
    await world.until_running("report", 1)


async def reclaimed(demo: Demo) -> None:
    """A spot instance is taken back. Its pod gets a new node, and its Machine is removed."""
    world = demo.world
    nodes = await world.add_group("spot", replicas=2)
    await world.add_workload("web", cpu="3", on=nodes)
    await demo.autoscaler.start()
    await demo.wait(1)
    demo.say("The cloud reclaims an instance. Its Node goes, and its Machine stays.")
    await world.reclaim(nodes[0])
    await demo.wait(16)
