"""What the core controllers share: one set of caches, and the rules that hold for every kind."""

from collections.abc import Mapping
from random import Random

from controller.kube.api import Api, Json, Query
from controller.kube.resources import NODES
from controller.model.clock import Clock
from controller.simulation import kinds, names
from controller.simulation.documents import (
    Key,
    annotations_of,
    beside,
    condition,
    dig,
    is_true,
    key_of,
    owner_keys,
    with_conditions,
)
from controller.simulation.reconciling import Cache, Model, Queue, Reconcile


class ControllerContext:
    def __init__(
        self,
        model: Model,
        management: Api,
        workload: Api,
        clock: Clock,
        random: Random,
        selector: str,
    ) -> None:
        self.model = model
        self.workload = workload
        self.clock = clock
        self.random = random
        self.clusters = model.cache(management, Query(kinds.CLUSTERS))
        self.templates = [model.cache(management, Query(kinds.INFRA_TEMPLATES))]
        self.drain_rules = model.cache(management, Query(kinds.DRAIN_RULES))
        self.deployments = model.cache(management, Query(kinds.MACHINE_DEPLOYMENTS, None, selector))
        self.sets = model.cache(management, Query(kinds.MACHINE_SETS, None, selector))
        self.machines = model.cache(management, Query(kinds.MACHINES, None, selector))
        self.pools = model.cache(management, Query(kinds.MACHINE_POOLS, None, selector))
        self.infra_machines = model.cache(management, Query(kinds.INFRA_MACHINES, None, selector))
        self.infra_pools = model.cache(management, Query(kinds.INFRA_POOLS, None, selector))
        self.nodes = model.cache(workload, Query(NODES))
        self.sets_of = self.sets.index(lambda found: owner_keys(found, "MachineDeployment"))
        self.machines_of_set = self.machines.index(lambda found: owner_keys(found, "MachineSet"))
        self.nodes_with_id = self.nodes.index(lambda node: [dig(node, "spec.providerID", "")])
        self._propagated: dict[tuple[str, str], list[str]] = {}

    def controller(self, cache: Cache, reconcile: Reconcile) -> Queue:
        """A queue for the objects of one kind, each left alone while it is paused."""

        async def unless_paused(key: Key) -> float | None:
            document = cache.get(key)
            cluster = self.cluster_of(document) if document else None
            if document is None or cluster is None:
                return None
            if dig(cluster, "spec.paused"):
                why = "Cluster spec.paused is set to true"
            elif names.PAUSED in annotations_of(document):
                why = f"{cache.resource.kind} has the {names.PAUSED} annotation"
            else:
                return await reconcile(key)
            conditions = self.conditions(document, condition("Paused", True, "Paused", why))
            await cache.patch(document, {"status": {"conditions": conditions}})
            return None

        queue = self.model.queue(unless_paused)
        queue.follow(cache)
        queue.follow(self.clusters, lambda _: cache.objects, part=lambda cluster: cluster["spec"])
        return queue

    def cluster_of(self, document: Json) -> Json | None:
        return self.clusters.get(beside(document, dig(document, "spec.clusterName", "")))

    def set_of(self, machine: Json) -> Json | None:
        return next((self.sets.get(key) for key in owner_keys(machine, "MachineSet")), None)

    def deployment_of(self, machine_set: Json | None) -> Json | None:
        keys = owner_keys(machine_set, "MachineDeployment") if machine_set else []
        return next((self.deployments.get(key) for key in keys), None)

    def machines_of_deployment(self, key: Key) -> list[Json]:
        return [m for found in self.sets_of(key) for m in self.machines_of_set(key_of(found))]

    def is_current(self, machine_set: Json) -> bool:
        """Whether the set has its MachineDeployment's revision, or stands alone."""
        deployment = self.deployment_of(machine_set)
        return deployment is None or revision_of(machine_set) >= revision_of(deployment)

    def counters(self, machines: list[Json]) -> Json:
        """The status of a group with these Machines. Those being deleted are still replicas."""
        with_nodes = sum(is_true(machine, "NodeReady") for machine in machines)
        legacy = {"readyReplicas": with_nodes, "availableReplicas": with_nodes}
        return {
            "replicas": len(machines),
            "readyReplicas": sum(is_true(machine, "Ready") for machine in machines),
            "availableReplicas": sum(is_true(machine, "Available") for machine in machines),
            "upToDateReplicas": sum(is_true(machine, "UpToDate") for machine in machines),
            "deprecated": {"v1beta1": legacy},
        }

    async def report(self, cache: Cache, document: Json, status: Json, *conditions: Json) -> None:
        """Write the status that says this generation has been acted on."""
        observed = {
            "observedGeneration": document["metadata"]["generation"],
            "conditions": self.conditions(document, *conditions, flag("Paused", False)),
        }
        await cache.patch(document, {"status": status | observed})

    def propagate(self, target: Json, field: str, wanted: Mapping[str, str]) -> Json:
        """The patch that sets these entries and drops those we set before, but nobody else's."""
        entry = (target["metadata"]["uid"], field)
        present = target["metadata"].get(field, {})
        dropped = [k for k in self._propagated.get(entry, ()) if k in present and k not in wanted]
        self._propagated[entry] = [*dropped, *wanted]
        return {**dict.fromkeys(dropped), **wanted}

    def conditions(self, document: Json, *conditions: Json) -> list[Json]:
        observed = {"observedGeneration": document["metadata"]["generation"]}
        return with_conditions(document, self.clock.now(), *(c | observed for c in conditions))


def flag(kind: str, holds: bool, message: str = "") -> Json:
    """A condition whose reason is its own name, or Not and its name."""
    return condition(kind, holds, kind if holds else f"Not{kind}", message if holds else "")


def revision_of(document: Json) -> int:
    return int(annotations_of(document).get(names.REVISION, 0))


def fits_template(deployment: Json, machine_set: Json, now: str) -> bool:
    """Whether the set's Machines are what the MachineDeployment wants, with no rollout due."""
    wanted, actual = (d["spec"]["template"]["spec"] for d in (deployment, machine_set))
    forced_at = dig(deployment, "spec.rollout.after", "")
    if machine_set["metadata"]["creationTimestamp"] < forced_at <= now:
        return False
    fields = ("version", "failureDomain", "infrastructureRef", "bootstrap")
    return all(wanted.get(field) == actual.get(field) for field in fields)


def scaling_conditions(present: int, wanted: int, blocker: str = "") -> list[Json]:
    change = f"from {present} to {wanted} replicas"
    blocked = f" is blocked because:\n* {blocker}" if blocker else ""
    return [
        flag("ScalingUp", present < wanted, f"Scaling up {change}{blocked}"),
        flag("ScalingDown", present > wanted, f"Scaling down {change}"),
    ]
