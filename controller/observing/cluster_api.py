"""Cluster API as this management cluster serves it, for code that must not know the version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from controller.kube.api import Json, Query, Ref, Resource
from controller.model.facts.groups import Cluster, Group
from controller.model.facts.machines import Machine, MachineSet
from controller.model.settings.values import AutoDiscovery
from controller.observing.annotations.parsing import AnnotationKeys
from controller.observing.management.clusters import decode_cluster
from controller.observing.management.groups import decode_group
from controller.observing.management.machines import AWAITS_MOVE, decode_machine
from controller.observing.management.objects import CapiObject
from controller.observing.management.sets import MOVES_MACHINES, decode_machine_set
from controller.observing.wire import read


@dataclass(frozen=True, slots=True)
class ReconcileStatus:
    """How far Cluster API has got with one live object. It changes too often to be a fact."""

    resource_version: str
    reports_conditions: bool
    """False before Cluster API 1.9, which never acknowledges a pause."""
    paused_acknowledged: bool
    """Paused is True. It stays so for a moment after a pause is lifted."""
    deletion_acknowledged: bool
    """Deleting is True; without that condition, the phase is Deleting."""
    move_pending: bool
    """A Machine's new set has not acknowledged it, or a set has Machines left to hand over."""


class ClusterApi:
    """The methods that take a live object raise `Malformed`."""

    def __init__(
        self, group: str, resources: Mapping[str, Resource], selectors: Sequence[AutoDiscovery] = ()
    ) -> None:
        self.names = AnnotationKeys(group)
        self.resources = resources
        """By kind. MachinePool and MachineDrainRule are there only when served."""
        self._selectors = selectors

    def ref(self, key: str) -> Ref:
        """For the key of a Group, a MachineSet or a Machine."""
        *kind, namespace, name = key.split("/")
        return Ref(self.resources[kind[0] if kind else "Machine"], namespace, name)

    def cluster_ref(self, key: str) -> Ref:
        return self.ref(f"Cluster/{key}")

    def members_query(self, kind: str, cluster_key: str) -> Query:
        namespace, _, name = cluster_key.partition("/")
        return Query(self.resources[kind], namespace, f"{self.names.group}/cluster-name={name}")

    def cluster(self, live: Json) -> Cluster:
        return decode_cluster(msgspec.json.encode(live), self.names)

    def group(self, live: Json) -> Group:
        return decode_group(msgspec.json.encode(live), self.names, self._selectors)

    def machine_set(self, live: Json) -> MachineSet:
        return decode_machine_set(msgspec.json.encode(live), self.names)

    def machine(self, live: Json) -> Machine:
        return decode_machine(msgspec.json.encode(live), self.names)

    def reconcile_status(self, live: Json) -> ReconcileStatus:
        source = read(msgspec.json.encode(live), CapiObject)
        metadata, status, conditions = source.metadata, source.status, source.conditions
        hands_over = source.kind == "MachineSet" and metadata.annotations.get(MOVES_MACHINES)
        return ReconcileStatus(
            resource_version=metadata.resource_version,
            reports_conditions=source.reports_conditions,
            paused_acknowledged=conditions["Paused"].status == "True",
            deletion_acknowledged=(
                conditions["Deleting"].status == "True"
                if source.reports_conditions
                else status.phase == "Deleting"
            ),
            move_pending=(
                status.replicas > self.machine_set(live).replicas
                if hands_over
                else AWAITS_MOVE in metadata.annotations
            ),
        )
