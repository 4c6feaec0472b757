"""What the core controllers share, with the kinds that only tests create."""

from controller.kube.api import Json, Query
from controller.simulation import kinds
from controller.simulation.cluster_api.context import ControllerContext
from controller.simulation.documents import annotations_of
from tests.simulator.cluster_api.names import PENDING_HOOKS, UPDATE_IN_PROGRESS


class FullContext(ControllerContext):
    def __init__(self, model, management, *rest):
        super().__init__(model, management, *rest)
        self.control_planes = model.cache(management, Query(kinds.CONTROL_PLANES))
        self.health_checks = model.cache(management, Query(kinds.HEALTH_CHECKS))
        self.templates.append(model.cache(management, Query(kinds.GCP_TEMPLATES)))

    def counters(self, machines):
        """A Machine that is being updated in place is not ready, whatever its conditions say."""
        settled = super().counters([machine for machine in machines if not is_updating(machine)])
        fields = ("readyReplicas", "availableReplicas", "upToDateReplicas")
        return super().counters(machines) | {field: settled[field] for field in fields}


def is_updating(machine: Json) -> bool:
    annotations = annotations_of(machine)
    return UPDATE_IN_PROGRESS in annotations or PENDING_HOOKS in annotations
