"""The Machine controller: it links a Machine to its infrastructure and its Node."""

import math

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.cluster_api.context import (
    ControllerContext,
    fits_template,
    flag,
    is_updating,
)
from controller.simulation.cluster_api.deletion import advance_deletion
from controller.simulation.cluster_api.health import check_health
from controller.simulation.cluster_api.node_sync import sync_node
from controller.simulation.documents import (
    Key,
    annotations_of,
    beside,
    condition,
    condition_of,
    controller_of,
    dig,
    is_deleting,
    is_true,
    key_of,
    owned_by,
    owner_keys,
    timestamp,
    with_conditions,
)
from controller.simulation.kinds import MACHINES
from controller.simulation.reconciling import StageTimers


class MachineController:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._timers = StageTimers()
        with_id = context.machines.index(lambda machine: [dig(machine, "spec.providerID")])
        queue = context.controller(context.machines, self._reconcile)
        queue.follow(
            context.infra_machines, lambda infra: [key_of(infra), *owner_keys(infra, "Machine")]
        )
        queue.follow(context.nodes, lambda n: map(key_of, with_id(dig(n, "spec.providerID", ""))))
        queue.follow(context.health_checks, lambda _: context.machines.objects)
        queue.follow(
            context.deployments,
            lambda deployment: map(key_of, context.machines_of_deployment(key_of(deployment))),
            part=lambda d: (dig(d, "spec.template"), dig(d, "spec.rollout"), annotations_of(d)),
        )

    async def _reconcile(self, key: Key) -> float | None:
        context = self._context
        machine = context.machines.objects[key]
        infra_name = dig(machine, "spec.infrastructureRef.name", "")
        infra = context.infra_machines.get(beside(machine, infra_name))
        if is_deleting(machine):
            return await self._delete(machine, infra)
        machine = await context.machines.set_finalizer(
            machine, names.MACHINE_FINALIZER, present=True
        )
        if infra and not controller_of(infra):
            owner = {"ownerReferences": owned_by(MACHINES, machine)}
            infra = await context.infra_machines.patch(infra, {"metadata": owner})
        if dig(infra, "status.initialization.provisioned"):
            identity = {"providerID": dig(infra, "spec.providerID")}
            machine = await context.machines.patch(machine, {"spec": identity})
        node = self._node(machine)
        if node:
            await sync_node(context, machine, node)
        machine, update_seconds = await self._update_in_place(machine)
        checks = context.health_checks.objects.values()
        health, health_seconds = check_health(machine, node, checks, context.clock.now())
        await self._report(machine, infra, {}, *health, flag("Deleting", False))
        return min(update_seconds, health_seconds)

    async def _delete(self, machine: Json, infra: Json | None) -> float | None:
        context = self._context
        node = self._node(machine) if dig(machine, "status.nodeRef") else None
        step = await advance_deletion(context, machine, infra, node)
        deleting = condition("Deleting", True, step.reason, step.message)
        if step.is_last and condition_of(machine, "Deleting").get("reason") == step.reason:
            await context.machines.set_finalizer(machine, names.MACHINE_FINALIZER, present=False)
        else:
            await self._report(machine, infra, step.status, deleting)
        return step.retry_seconds

    def _node(self, machine: Json) -> Json | None:
        provider_id = dig(machine, "spec.providerID")
        nodes = self._context.nodes_with_id(provider_id) if provider_id else []
        return nodes[0] if len(nodes) == 1 else None

    async def _update_in_place(self, machine: Json) -> tuple[Json, float]:
        """Stands in for the extension that carries out an update."""
        machine_set = self._context.set_of(machine)
        deployment = self._context.deployment_of(machine_set)
        if not (machine_set and deployment) or names.PENDING_HOOKS not in annotations_of(machine):
            return machine, math.inf
        seconds = float(annotations_of(deployment).get(names.IN_PLACE_SECONDS, 0))
        if left := self._timers.remaining(machine, machine_set["metadata"]["uid"], seconds):
            return machine, left
        done = {"annotations": {names.UPDATE_IN_PROGRESS: None, names.PENDING_HOOKS: None}}
        return await self._context.machines.patch(machine, {"metadata": done}), math.inf

    async def _report(self, machine: Json, infra: Json | None, status: Json, *given: Json) -> None:
        node = self._node(machine)
        has_node = bool(node or dig(machine, "status.nodeRef"))
        parts = [_infrastructure_ready(infra), *_node_conditions(node, has_node)]
        is_unhealthy = any(
            c["type"] == "HealthCheckSucceeded" and c["status"] == "False" for c in given
        )
        is_busy = is_deleting(machine) or is_updating(machine)
        is_ready = not (is_unhealthy or is_busy) and all(part["status"] == "True" for part in parts)
        summary = "\n".join(f"* {p['type']}: {p['message']}" for p in parts if p["message"])
        legacy = _legacy_status(infra, with_conditions(machine, self._context.clock.now(), *parts))
        status = status | {"phase": _phase(machine, has_node), "deprecated": {"v1beta1": legacy}}
        if dig(machine, "spec.providerID"):
            status["initialization"] = {"infrastructureProvisioned": True}
        if node and not (is_deleting(machine) or dig(machine, "status.nodeRef")):
            status["nodeRef"] = {"name": node["metadata"]["name"]}
        await self._context.report(
            self._context.machines,
            machine,
            status,
            condition("Ready", is_ready, "Ready" if is_ready else "NotReady", summary),
            condition("Available", is_ready, "Available" if is_ready else "NotReady"),
            condition("BootstrapConfigReady", True, "DataSecretProvided"),
            *parts,
            *self._update_conditions(machine),
            *given,
        )

    def _update_conditions(self, machine: Json) -> list[Json]:
        if is_updating(machine):
            message = "In-place update in progress"
            return [
                condition("UpToDate", False, "Updating", f"* {message}"),
                condition("Updating", True, "InPlaceUpdating", message),
            ]
        machine_set = self._context.set_of(machine)
        deployment = self._context.deployment_of(machine_set)
        if machine_set is None or deployment is None:
            return [flag("Updating", False)]
        fits = fits_template(deployment, machine_set, timestamp(self._context.clock.now()))
        return [flag("UpToDate", fits), flag("Updating", False)]


def _phase(machine: Json, has_node: bool) -> str:
    if is_deleting(machine):
        return "Deleting"
    if has_node:
        return "Updating" if is_updating(machine) else "Running"
    # Provisioning is only ever reported for a Machine that has a bootstrap provider.
    return "Provisioned" if dig(machine, "spec.providerID") else "Pending"


def _infrastructure_ready(infra: Json | None) -> Json:
    if infra is None:
        return condition("InfrastructureReady", False, "DoesNotExist")
    default_message = f"{infra['kind']} status.initialization.provisioned is false"
    ready = condition_of(infra, "Ready") or {"reason": "NotReady", "message": default_message}
    return condition(
        "InfrastructureReady", is_true(infra, "Ready"), ready["reason"], ready.get("message", "")
    )


def _legacy_status(infra: Json | None, conditions: list[Json]) -> Json:
    """Only the legacy mirror keeps the provider's severity."""
    extras = {
        "InfrastructureReady": {"severity": condition_of(infra or {}, "Ready").get("severity")}
    }
    if any(each["reason"] == "NodeDeleted" for each in conditions):
        extras["NodeHealthy"] = {"reason": "NodeNotFound", "severity": "Error"}
    return {
        "failureReason": dig(infra, "status.failureReason"),
        "failureMessage": dig(infra, "status.failureMessage"),
        "conditions": [
            {k: v for k, v in (each | extras.get(each["type"], {})).items() if v}
            for each in conditions
            if each["type"] in ("InfrastructureReady", "NodeHealthy")
        ],
    }


def _node_conditions(node: Json | None, had_node: bool) -> list[Json]:
    if node:
        status = condition_of(node, "Ready").get("status", "Unknown")
        reasons = {
            "True": ("NodeReady", "NodeHealthy"),
            "False": ("NodeNotReady", "NodeNotHealthy"),
        }
        ready, healthy = reasons.get(status, ("NodeReadyUnknown", "NodeHealthyUnknown"))
    elif had_node:
        status, ready, healthy = "False", "NodeDeleted", "NodeDeleted"
    else:
        status, ready, healthy = "Unknown", "InspectionFailed", "InspectionFailed"
    return [
        {"type": "NodeReady", "status": status, "reason": ready, "message": ""},
        {"type": "NodeHealthy", "status": status, "reason": healthy, "message": ""},
    ]
