"""What the API server does with a write: validation, defaults, generations and finalizers."""

import uuid
from datetime import timedelta
from random import Random

from controller.kube import resources
from controller.kube.api import Json, Ref, Resource, status_error
from controller.kube.resources import BUDGETS, NAMESPACES, NODES, PODS
from controller.model.clock import Clock
from controller.observing.kinds import WORKLOAD_KINDS
from controller.simulation.documents import (
    dig,
    is_deleting,
    is_finished,
    key_of,
    merge,
    random_suffix,
    timestamp,
)
from controller.simulation.kinds import CORE_KINDS, PROVIDER_KINDS
from controller.simulation.server.eviction import budget_to_charge
from controller.simulation.server.storage import Storage, Table

BUILT_IN_KINDS = (
    *(kind for kind in vars(resources).values() if isinstance(kind, Resource)),
    *(row.resource for row in WORKLOAD_KINDS),
)

SYSTEM_PRIORITIES = {"system-cluster-critical": 2000000000, "system-node-critical": 2000001000}
_SERVER_OWNED = ("creationTimestamp", "deletionTimestamp", "generation", "resourceVersion")


class Registry:
    """Takes and returns objects in their stored version, and keeps the ones it is given."""

    def __init__(self, clock: Clock, random: Random) -> None:
        self._clock = clock
        self._random = random
        self.storage = Storage(clock)
        kinds = (*BUILT_IN_KINDS, *CORE_KINDS, *PROVIDER_KINDS)
        self.tables = {(kind.group, kind.plural): Table(kind) for kind in kinds}

    def table(self, resource: Resource) -> Table:
        return self.tables[resource.group, resource.plural]

    def get(self, ref: Ref) -> Json:
        found = self.table(ref.resource).objects.get((ref.namespace or "", ref.name))
        if found is None:
            raise status_error(404, f'{ref.resource.plural} "{ref.name}" not found')
        return found

    def create(self, client: str, resource: Resource, body: Json) -> Json:
        table = self.table(resource)
        metadata = self._new_metadata(resource, body.get("metadata", {}))
        document = merge(body, {"status": None}) if resource != NODES else body
        document = self._with_defaults(resource, {**document, "metadata": metadata})
        if key_of(document) in table.objects:
            raise status_error(409, f'{resource.plural} "{metadata["name"]}" already exists')
        document = self._noting_replicas_writer(client, {}, document)
        return self.storage.put(table, document, client, "create")

    def update(self, client: str, ref: Ref, wanted: Json, subresource: str) -> Json:
        table, before = self.table(ref.resource), self.get(ref)
        _check_update(ref, before, wanted)
        if subresource == "status":
            after = {**before, "status": wanted.get("status", {})}
        else:
            after = self._with_new_content(client, before, wanted)
        if ref.resource == PODS and dig(after, "spec.nodeName") != dig(before, "spec.nodeName"):
            # `Api` has no binding subresource, so here the scheduler binds with a patch.
            bound = {"conditions": [{"type": "PodScheduled", "status": "True"}]}
            after = merge(after, {"status": bound | {"nominatedNodeName": None}})
        if after == before:
            return before
        metadata = after["metadata"]
        is_due = is_deleting(after) and not metadata.get("deletionGracePeriodSeconds")
        if is_due and not metadata.get("finalizers"):
            self._remove(table, before, client, "patch")
            return after
        return self.storage.put(table, after, client, "patch")

    def delete(
        self,
        client: str,
        ref: Ref,
        uid: str = "",
        resource_version: str = "",
        grace_seconds: int | None = None,
        verb: str = "delete",
    ) -> None:
        table, before = self.table(ref.resource), self.get(ref)
        metadata = before["metadata"]
        _check_preconditions(before, uid=uid, resourceVersion=resource_version)
        grace = _grace_period(before, grace_seconds) if ref.resource == PODS else 0
        if not grace and not metadata.get("finalizers"):
            self._remove(table, before, client, verb)
        elif not is_deleting(before) or grace < metadata["deletionGracePeriodSeconds"]:
            marks = {
                "deletionTimestamp": timestamp(self._clock.now() + timedelta(seconds=grace)),
                "deletionGracePeriodSeconds": grace,
                "generation": metadata["generation"] + 1 if "generation" in metadata else None,
            }
            self.storage.put(table, merge(before, {"metadata": marks}), client, verb)

    def evict(self, client: str, ref: Ref, uid: str, grace_seconds: int | None) -> None:
        pod, budgets = self.get(ref), self.table(BUDGETS)
        _check_preconditions(pod, uid=uid)
        if budget := budget_to_charge(pod, budgets.objects.values()):
            charged = {
                "disruptionsAllowed": budget["status"]["disruptionsAllowed"] - 1,
                "disruptedPods": {ref.name: timestamp(self._clock.now())},
            }
            self.storage.put(budgets, merge(budget, {"status": charged}), "kube-apiserver", "patch")
        self.delete(client, ref, grace_seconds=grace_seconds, verb="evict")

    def _remove(self, table: Table, document: Json, client: str, verb: str) -> None:
        self.storage.remove(table, document, client, verb)
        for dependent in self.storage.dependents(document):
            self.delete("garbage-collector", dependent)

    def _new_metadata(self, resource: Resource, given: Json) -> Json:
        if not given.get("name") and not given.get("generateName"):
            raise status_error(422, f"{resource.kind} is invalid: name or generateName is required")
        return merge(
            given,
            {
                "name": given.get("name") or given["generateName"] + random_suffix(self._random),
                "namespace": given.get("namespace", "default") if resource.namespaced else None,
                "uid": str(uuid.UUID(int=self._random.getrandbits(128), version=4)),
                "creationTimestamp": timestamp(self._clock.now()),
                "deletionTimestamp": None,
                "generation": 1 if resource.group or resource == PODS else None,
            },
        )

    def _with_defaults(self, resource: Resource, document: Json) -> Json:
        if resource == NAMESPACES:
            labels = {"kubernetes.io/metadata.name": document["metadata"]["name"]}
            return merge(document, {"metadata": {"labels": labels}})
        if resource != PODS:
            return document
        defaults = {
            "schedulerName": "default-scheduler",
            "restartPolicy": "Always",
            "terminationGracePeriodSeconds": 30,
            "priority": self._priority(dig(document, "spec.priorityClassName", "")),
        }
        return merge({"spec": defaults, "status": {"phase": "Pending"}}, document)

    def _priority(self, class_name: str) -> int:
        return SYSTEM_PRIORITIES.get(class_name, 0)

    def _with_new_content(self, client: str, before: Json, wanted: Json) -> Json:
        metadata = {f: v for f, v in wanted["metadata"].items() if v and f not in _SERVER_OWNED}
        for field in (*_SERVER_OWNED, "deletionGracePeriodSeconds"):
            if field in before["metadata"]:
                metadata[field] = before["metadata"][field]
        if "generation" in metadata and before.get("spec") != wanted.get("spec"):
            metadata["generation"] += 1
        after = {field: value for field, value in wanted.items() if field != "status"}
        after["metadata"] = metadata
        if "status" in before:
            after["status"] = before["status"]
        return self._noting_replicas_writer(client, before, after)

    def _noting_replicas_writer(self, client: str, before: Json, after: Json) -> Json:
        """Of all managed fields, an autoscaler cares about this one."""
        if dig(before, "spec.replicas") == dig(after, "spec.replicas"):
            return after
        entry = {
            # As in a user agent, what follows a slash tells clients of one program apart.
            "manager": client.partition("/")[0],
            "operation": "Update",
            "apiVersion": after["apiVersion"],
            "time": timestamp(self._clock.now()),
            "fieldsType": "FieldsV1",
            "fieldsV1": {"f:spec": {"f:replicas": {}}},
        }
        return merge(after, {"metadata": {"managedFields": [entry]}})


def _check_preconditions(document: Json, **expected: str) -> None:
    for field, value in expected.items():
        if value and value != (actual := document["metadata"][field]):
            raise status_error(409, f"Precondition failed: {field} is {actual}, not {value}")


def _check_update(ref: Ref, before: Json, wanted: Json) -> None:
    old, new = before["metadata"], wanted["metadata"]
    if new.get("resourceVersion", old["resourceVersion"]) != old["resourceVersion"]:
        raise status_error(
            409,
            f'Operation cannot be fulfilled on {ref.resource.plural} "{ref.name}": the object has '
            "been modified; please apply your changes to the latest version and try again",
        )
    for field in ("uid", "name", "namespace"):
        if new.get(field) != old.get(field):
            raise status_error(422, f"{ref} is invalid: metadata.{field}: field is immutable")
    if is_deleting(before) and set(new.get("finalizers", ())) - set(old.get("finalizers", ())):
        raise status_error(422, f"{ref} is invalid: no new finalizers can be added during deletion")


def _grace_period(pod: Json, requested: int | None) -> int:
    if not dig(pod, "spec.nodeName") or is_finished(pod):
        return 0
    return pod["spec"]["terminationGracePeriodSeconds"] if requested is None else requested
