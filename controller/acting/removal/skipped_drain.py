"""Foresees that Cluster API will delete a Machine without draining its node."""

from controller.acting.live import read
from controller.acting.removal import references
from controller.acting.removal.run import RemovalRun
from controller.kube.api import Forbidden
from controller.model.facts.machines import Machine
from controller.observing.discovery import NotServed


async def skips_drain(run: RemovalRun, machine: Machine) -> bool:
    """In doubt it says yes, since a second drain does no harm."""
    if machine.skips_drain:
        return True
    label = f"{run.context.settings.capi_group}/control-plane"
    for other in run.context.state.view.machines.values():
        if label in other.labels and other.cluster == machine.cluster and not other.deleting:
            return False
    if run.is_hosted is None:
        run.is_hosted = await _is_hosted(run)
    return not run.is_hosted


async def _is_hosted(run: RemovalRun) -> bool:
    """Unless its control plane says so, a Cluster without Machines for it is taken to be gone."""
    context = run.context
    cluster = await read(context.management, context.cluster_api.cluster_ref(run.removal.cluster))
    try:
        plane = await references.follow(run, cluster, "controlPlaneRef") if cluster else None
    except (Forbidden, NotServed):
        return False
    if plane is None or plane.deleting:
        return False
    return plane.document.get("status", {}).get("externalManagedControlPlane") is True
