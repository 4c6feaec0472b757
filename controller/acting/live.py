"""Cluster API's objects, straight from the API server.

Only fields that every version shares are read here, and none through a fact's decoder: our traces
must come off an object even if the rest of it cannot be understood.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec

from controller.kube.api import Api, Json, NotFound, Query, Ref
from controller.observing.annotations import values
from controller.observing.cluster_api import ClusterApi

PAGE_SIZE = 500
_OWNER_KINDS = ("MachineDeployment", "MachineSet", "MachinePool")


@dataclass(frozen=True, slots=True)
class Live:
    ref: Ref
    document: Json

    @property
    def kind(self) -> str:
        return self.ref.resource.kind

    @property
    def key(self) -> str:
        """That of its fact."""
        return str(self.ref).removeprefix("Machine/")

    @property
    def uid(self) -> str:
        return str(self.document["metadata"]["uid"])

    @property
    def resource_version(self) -> str:
        return str(self.document["metadata"]["resourceVersion"])

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.document["metadata"].get("annotations") or {}

    @property
    def deleting(self) -> bool:
        return bool(self.document["metadata"].get("deletionTimestamp"))

    @property
    def owner(self) -> str:
        references = self.document["metadata"].get("ownerReferences") or ()
        owners = [each for each in references if each["kind"] in _OWNER_KINDS]
        owner = max(owners, key=lambda each: bool(each.get("controller")), default=None)
        return f"{owner['kind']}/{self.ref.namespace}/{owner['name']}" if owner else ""

    @property
    def cluster(self) -> str:
        return f"{self.ref.namespace}/{self.document.get('spec', {}).get('clusterName')}"

    @property
    def replicas(self) -> int:
        return int(self.document.get("spec", {}).get("replicas") or 0)

    @property
    def generation(self) -> int:
        return int(self.document["metadata"].get("generation", 0))

    @property
    def has_acted(self) -> bool:
        """Its controller has finished a pass over the present spec."""
        return bool(self.document.get("status", {}).get("observedGeneration", 0) >= self.generation)

    def receipt(self, key: str) -> tuple[str, ...]:
        return values.items(self.annotations.get(key, ""))

    async def amend(
        self, api: Api, annotations: Mapping[str, str | None], replicas: int | None = None
    ) -> "Live":
        """Raises Conflict if the object has changed since it was read."""
        patch: Json = {
            "metadata": {"resourceVersion": self.resource_version, "annotations": dict(annotations)}
        }
        if replicas is not None:
            patch["spec"] = {"replicas": replicas}
        return Live(self.ref, await api.patch(self.ref, patch))


@dataclass(frozen=True, slots=True)
class GroupObjects:
    """A group with its sets and Machines. A standalone MachineSet is its own only set."""

    group: Live | None
    sets: tuple[Live, ...]
    machines: tuple[Live, ...]

    def kept_by(self, owner: Live) -> int:
        """How many of its Machines are not being deleted."""
        return sum(each.owner == owner.key and not each.deleting for each in self.machines)


async def read(api: Api, ref: Ref) -> Live | None:
    try:
        return Live(ref, await api.get(ref))
    except NotFound:
        return None


async def read_all(api: Api, query: Query) -> list[Live]:
    found, token, resource = [], "", query.resource
    while True:
        page = msgspec.json.decode(await api.list(query, limit=PAGE_SIZE, continue_token=token))
        for item in page.get("items") or ():
            ref = Ref(resource, item["metadata"].get("namespace"), item["metadata"]["name"])
            document = {"apiVersion": resource.api_version, "kind": resource.kind, **item}
            found.append(Live(ref, document))
        token = page["metadata"].get("continue")
        if not token:
            return found


async def read_group_objects(
    api: Api, cluster_api: ClusterApi, key: str, cluster: str, *, unselected: bool = False
) -> GroupObjects:
    """The group is read first, so a write that is conditional on it fails if the rest is newer.

    `unselected` adds the Machines that their set no longer selects, and so neither counts nor
    deletes. That takes a list of all the Cluster's Machines, so only a cleanup asks for it.
    """
    group = await read(api, cluster_api.ref(key))
    if group and group.cluster != cluster:
        return GroupObjects(None, (), ())
    sets = [group] if group and group.kind == "MachineSet" else []
    if key.startswith("MachineDeployment/"):
        listed = await read_all(api, cluster_api.members_query("MachineSet", cluster))
        sets = [each for each in listed if each.owner == key]
    owners = {key, *(each.key for each in sets)}
    query = cluster_api.members_query("Machine", cluster)
    machines = await read_all(api, query if unselected else _selected_by(sets, query))
    return GroupObjects(
        group, tuple(sets), tuple(each for each in machines if each.owner in owners)
    )


def _selected_by(sets: list[Live], query: Query) -> Query:
    """Narrowed to the labels that every set requires."""
    selectors = (each.document.get("spec", {}).get("selector") or {} for each in sets)
    required = [{f"{k}={v}" for k, v in (s.get("matchLabels") or {}).items()} for s in selectors]
    shared = set.intersection(*required) if required else set()
    return replace(query, label_selector=",".join(sorted({query.label_selector, *shared})))
