"""Hands the controller a removal, so that the protocol can be tried on any victim."""

import asyncio
import re
from contextlib import asynccontextmanager

from controller.kube.resources import NODES
from controller.model.events.removal import Move, RemovalDecided, Victim
from controller.model.names import FENCE_TAINT, SOFT_TAINT
from controller.model.reasons.disruption_methods import NodeLongUnneeded
from controller.planning.snapshot.pods import needs_room
from controller.simulation.documents import annotations_of, dig, is_deleting, name_of
from controller.simulation.kinds import MACHINE_DEPLOYMENTS, MACHINE_POOLS, MACHINE_SETS, MACHINES
from tests.simulation.removal_situations import GROUP
from tests.simulator.autoscaler import Autoscaler
from tests.simulator.embedded import embedded_cluster

OURS = re.compile(r"^capstan\.(?!.*honours-marks)|[/=]capstan\b")
NO_CHOOSING = {"scale_down_enabled": False, "write_status_configmap": False}


@asynccontextmanager
async def rigged(folder, **cluster_options):
    async with embedded_cluster(**cluster_options) as world:
        autoscaler = Autoscaler(world, folder / "capstan.db")
        try:
            yield world, autoscaler
        finally:
            await autoscaler.kill()
            autoscaler.lose_log()


async def order_removal(autoscaler, *names, vacancies=0, motive=None, **fields):
    """Logs the intent, with room for every pod that the victims have now."""
    view = autoscaler.state.view
    group = next(found for key, found in view.groups.items() if key.endswith(f"/{GROUP}"))
    motive = motive or NodeLongUnneeded(600, 0.0)
    victims = []
    for machine in (view.machines[f"default/{name}"] for name in names):
        pods = view.pods_by_node[machine.node].values() if machine.node else ()
        moves = tuple(
            Move(pod.key, pod.shape, "", "elsewhere")
            for pod in pods
            if needs_room(pod, view.shapes[pod.shape], autoscaler.settings)
        )
        victims.append(Victim(machine.key, machine.uid, machine.node, motive, moves))
    fields = {"drain_by": autoscaler.settings.drain_by, "dry_run": False} | fields
    intent = RemovalDecided(
        group.key, group.uid, group.replicas, tuple(victims), vacancies=vacancies, **fields
    )
    await autoscaler.controller.journal.record([intent])
    autoscaler.controller.observer.changed.set()


async def traces(world):
    """All of ours that is on any object, but for what goes with a Machine being deleted."""
    found = []
    leaving = {dig(m, "status.nodeRef.name") for m in await world.find(MACHINES) if is_deleting(m)}
    for resource in (MACHINE_DEPLOYMENTS, MACHINE_SETS, MACHINE_POOLS, MACHINES, NODES):
        for item in await world.find(resource):
            if resource == NODES and name_of(item) in leaving:
                continue
            notes = [f"{key}={value}" for key, value in annotations_of(item).items()]
            taints = [taint["key"] for taint in dig(item, "spec.taints", [])]
            found += [f"{name_of(item)}: {note}" for note in notes if OURS.search(note)]
            found += [f"{name_of(item)}: {t}" for t in taints if t in (FENCE_TAINT, SOFT_TAINT)]
    return found


def our_writes(world, kind=""):
    return [
        write
        for write in world.management_server.history
        if write.client == "capstan"
        and write.ref.resource.kind not in ("Event", "ConfigMap", "Lease")
        and kind in ("", write.ref.resource.kind)
    ]


def resizes(world, kind="MachineDeployment"):
    """Each change of replicas that we made, as (before, after)."""
    sizes = [
        (dig(write.before, "spec.replicas"), dig(write.after, "spec.replicas"))
        for write in our_writes(world, kind)
    ]
    return [(before, after) for before, after in sizes if before != after]


def after_our(autoscaler, verb, kind, action, *, nth=1):
    """Runs `action` between a write of ours and its reply."""
    seen = []

    async def count(request):
        seen.append(request)
        if len(seen) == nth:
            await action()

    autoscaler.management.after_write(count, verb=verb, kind=kind, times=nth)


async def kill_after(autoscaler, verb, kind, *, nth=1):
    """Returns once the controller has died, between a write and its reply."""
    reached = asyncio.Event()

    async def hang():
        reached.set()
        await asyncio.Future()

    after_our(autoscaler, verb, kind, hang, nth=nth)
    await asyncio.wait_for(reached.wait(), 600)
    await autoscaler.kill()
