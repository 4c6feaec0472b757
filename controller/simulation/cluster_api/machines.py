"""The Machine controller: it links a Machine to its infrastructure and its Node."""

from collections.abc import Sequence

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.cluster_api.context import ControllerContext, fits_template, flag
from controller.simulation.cluster_api.deletion import MachineDeletion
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


class MachineController:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._deletion = MachineDeletion(context)
        with_id = context.machines.index(lambda machine: [dig(machine, "spec.providerID")])
        queue = self._queue = context.controller(context.machines, self._reconcile)
        queue.follow(
            context.infra_machines, lambda infra: [key_of(infra), *owner_keys(infra, "Machine")]
        )
        queue.follow(context.nodes, lambda n: map(key_of, with_id(dig(n, "spec.providerID", ""))))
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
        return await self._finish(machine, infra, node)

    async def _finish(self, machine: Json, infra: Json | None, node: Json | None) -> float | None:
        """The last step for a Machine that stays."""
        await self._report(machine, infra, {}, flag("Deleting", False))
        return None

    async def _delete(self, machine: Json, infra: Json | None) -> float | None:
        context = self._context
        node = self._node(machine) if dig(machine, "status.nodeRef") else None
        step = await self._deletion.advance(machine, infra, node)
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

    async def _report(self, machine: Json, infra: Json | None, status: Json, *given: Json) -> None:
        node = self._node(machine)
        has_node = bool(node or dig(machine, "status.nodeRef"))
        parts = [_infrastructure_ready(infra), *_node_conditions(node, has_node)]
        is_ready = self._may_be_ready(machine, given) and all(p["status"] == "True" for p in parts)
        summary = "\n".join(f"* {p['type']}: {p['message']}" for p in parts if p["message"])
        legacy = _legacy_status(infra, with_conditions(machine, self._context.clock.now(), *parts))
        phase = self._phase(machine, has_node)
        status = status | {"phase": phase, "deprecated": {"v1beta1": legacy}}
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
        machine_set = self._context.set_of(machine)
        deployment = self._context.deployment_of(machine_set)
        if machine_set is None or deployment is None:
            return [flag("Updating", False)]
        fits = fits_template(deployment, machine_set, timestamp(self._context.clock.now()))
        return [flag("UpToDate", fits), flag("Updating", False)]

    def _may_be_ready(self, machine: Json, given: Sequence[Json]) -> bool:
        return not is_deleting(machine)

    def _phase(self, machine: Json, has_node: bool) -> str:
        if is_deleting(machine):
            return "Deleting"
        if has_node:
            return "Running"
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
    failure = {name: dig(infra, f"status.{name}") for name in ("failureReason", "failureMessage")}
    return {
        # Cluster API never clears them.
        **{name: value for name, value in failure.items() if value},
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
