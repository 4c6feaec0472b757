"""Rollouts in place: old sets hand their Machines to the new one."""

from dataclasses import dataclass

from controller.kube.api import Json
from controller.simulation.cluster_api.deployments import MachineDeploymentController, is_rolling
from controller.simulation.cluster_api.rollout import RolloutPlan
from controller.simulation.documents import Key, annotations_of, dig, key_of, name_of
from tests.simulator.cluster_api.names import (
    IN_PLACE_SECONDS,
    MOVE_ACKNOWLEDGED,
    MOVE_PENDING,
    MOVE_TO,
    RECEIVE_FROM,
)


class InPlacePlan(RolloutPlan):
    def _empty_old_sets(self) -> None:
        super()._empty_old_sets()
        self._limit_surge()

    def _limit_surge(self) -> None:
        """Where Machines can be moved, surge only by one, and only if nothing else advances."""
        new = self.new
        if new.planned <= new.replicas or not self.surge:
            return
        growth = max(new.planned - new.replicas - self.surge, 0)
        is_shrinking = any(s.planned < max(s.replicas, s.machines) for s in self.old)
        is_stalled = not is_shrinking and new.replicas == new.machines == new.available
        new.planned = new.replicas + (growth or int(is_stalled))


@dataclass
class _Moves:
    sources: list[Json]
    """The sets that are to hand over their Machines."""
    arrived: list[Json]
    """The Machines that the new set has yet to acknowledge."""
    target: str | None
    """The name of the new set, once it exists."""


class InPlaceDeploymentController(MachineDeploymentController):
    def __init__(self, context):
        super().__init__(context)
        self._moves: dict[Key, _Moves] = {}
        """By MachineDeployment, as last planned."""

    def _plan(self, deployment, rollout, new, old):
        machines = self._context.machines_of_set(key_of(new)) if new else []
        arrived = [machine for machine in machines if MOVE_PENDING in annotations_of(machine)]
        if new:
            # A moved Machine brings its slot along, once.
            counted = annotations_of(new).get(MOVE_ACKNOWLEDGED, "").split(",")
            rollout.new.replicas += sum(name_of(machine) not in counted for machine in arrived)
            rollout.new.planned = rollout.new.replicas
        sources = []
        if _can_move(deployment) and rollout.new.replicas < rollout.replicas:
            sources = [found for found in old if dig(found, "status.replicas")]
        if sources:
            limits = rollout.replicas, rollout.surge, rollout.unavailable
            rollout = InPlacePlan(*limits, rollout.new, rollout.old)
        self._moves[key_of(deployment)] = _Moves(sources, arrived, new and name_of(new))
        super()._plan(deployment, rollout, new, old)

    async def _write_new(self, deployment, machine_set, replicas, notes):
        moves = self._moves[key_of(deployment)]
        own = {
            RECEIVE_FROM: _name_list(moves.sources),
            MOVE_ACKNOWLEDGED: _name_list(moves.arrived),
        }
        written = await super()._write_new(deployment, machine_set, replicas, notes | own)
        moves.target = name_of(written)
        return written

    async def _write_set(self, deployment, machine_set, replicas, notes):
        moves = self._moves[key_of(deployment)]
        own = {MOVE_TO: moves.target if machine_set in moves.sources else None}
        if name_of(machine_set) != moves.target:
            own |= {RECEIVE_FROM: None, MOVE_ACKNOWLEDGED: None}
        return await super()._write_set(deployment, machine_set, replicas, notes | own)


def _can_move(deployment: Json) -> bool:
    is_active = is_rolling(deployment) and not dig(deployment, "spec.paused")
    return is_active and IN_PLACE_SECONDS in annotations_of(deployment)


def _name_list(documents: list[Json]) -> str | None:
    """Names as an annotation holds them; None removes it."""
    return ",".join(sorted(map(name_of, documents))) or None
