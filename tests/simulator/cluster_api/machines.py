"""A Machine's health checks and updates in place."""

import math

from controller.kube.api import Json
from controller.simulation.cluster_api.context import flag
from controller.simulation.cluster_api.machines import MachineController
from controller.simulation.documents import annotations_of, condition
from controller.simulation.reconciling import StageTimers
from tests.simulator.cluster_api import names
from tests.simulator.cluster_api.context import is_updating
from tests.simulator.cluster_api.deletion import FullDeletion
from tests.simulator.cluster_api.health import check_health
from tests.simulator.cluster_api.names import IN_PLACE_SECONDS


class FullMachineController(MachineController):
    def __init__(self, context):
        super().__init__(context)
        self._deletion = FullDeletion(context)
        self._timers = StageTimers()
        self._queue.follow(context.health_checks, lambda _: context.machines.objects)

    async def _finish(self, machine, infra, node):
        context = self._context
        machine, update_seconds = await self._update_in_place(machine)
        checks = context.health_checks.objects.values()
        health, health_seconds = check_health(machine, node, checks, context.clock.now())
        await self._report(machine, infra, {}, *health, flag("Deleting", False))
        return min(update_seconds, health_seconds)

    async def _update_in_place(self, machine: Json) -> tuple[Json, float]:
        """Stands in for the extension that carries out an update."""
        machine_set = self._context.set_of(machine)
        deployment = self._context.deployment_of(machine_set)
        if not (machine_set and deployment) or names.PENDING_HOOKS not in annotations_of(machine):
            return machine, math.inf
        seconds = float(annotations_of(deployment).get(IN_PLACE_SECONDS, 0))
        if left := self._timers.remaining(machine, machine_set["metadata"]["uid"], seconds):
            return machine, left
        done = {"annotations": {names.UPDATE_IN_PROGRESS: None, names.PENDING_HOOKS: None}}
        return await self._context.machines.patch(machine, {"metadata": done}), math.inf

    def _update_conditions(self, machine):
        if is_updating(machine):
            message = "In-place update in progress"
            return [
                condition("UpToDate", False, "Updating", f"* {message}"),
                condition("Updating", True, "InPlaceUpdating", message),
            ]
        return super()._update_conditions(machine)

    def _may_be_ready(self, machine, given):
        is_unhealthy = any(
            c["type"] == "HealthCheckSucceeded" and c["status"] == "False" for c in given
        )
        return super()._may_be_ready(machine, given) and not (is_unhealthy or is_updating(machine))

    def _phase(self, machine, has_node):
        phase = super()._phase(machine, has_node)
        return "Updating" if phase == "Running" and is_updating(machine) else phase
