"""Reading and patching Kubernetes objects as plain JSON.

Stored and cached objects are never changed in place, so versions share their unchanged parts.
"""

from datetime import datetime
from random import Random
from typing import Any

from msgspec.json import decode, encode

from controller.kube.api import Json, Ref, Resource

Key = tuple[str, str]
"""Namespace and name. The namespace is empty for a cluster-scoped object."""


def dig(document: Json | None, path: str, default: Any = None) -> Any:
    value: Any = document
    for step in path.split("."):
        if not isinstance(value, dict) or (value := value.get(step)) is None:
            return default
    return value


def deep_copy(document: Json) -> Json:
    copy: Json = decode(encode(document))
    return copy


def nest(path: str, value: Any) -> Json:
    """The merge patch that sets one field."""
    first, _, rest = path.partition(".")
    return {first: nest(rest, value) if rest else value}


def merge(document: Json, patch: Json) -> Json:
    """Apply a JSON merge patch (RFC 7386)."""
    merged = dict(document)
    for field, value in patch.items():
        if value is None:
            merged.pop(field, None)
        elif isinstance(value, dict):
            present = merged.get(field)
            merged[field] = merge(present if isinstance(present, dict) else {}, value)
        else:
            merged[field] = value
    return merged


def changes(document: Json, patch: Json) -> Json:
    """The part of a merge patch that would change the document."""
    needed: Json = {}
    for field, value in patch.items():
        present = document.get(field)
        if value == present:
            continue
        if not isinstance(value, dict):
            needed[field] = value
        elif inner := changes(present if isinstance(present, dict) else {}, value):
            needed[field] = inner
    return needed


def replacing(old: Json, new: Json) -> Json:
    """The merge patch that sets all of `new`, and removes what only `old` has."""
    patch = dict.fromkeys(old) | new
    for field, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(field), dict):
            patch[field] = replacing(old[field], value)
    return patch


def name_of(document: Json) -> str:
    name: str = document["metadata"]["name"]
    return name


def key_of(document: Json) -> Key:
    metadata = document["metadata"]
    return metadata.get("namespace", ""), metadata["name"]


def beside(document: Json, name: str) -> Key:
    """The key of another object in the same namespace."""
    return document["metadata"].get("namespace", ""), name


def type_meta(resource: Resource) -> Json:
    return {"apiVersion": resource.api_version, "kind": resource.kind}


def ref_of(resource: Resource, document: Json) -> Ref:
    metadata = document["metadata"]
    return Ref(resource, metadata.get("namespace"), metadata["name"])


def labels_of(document: Json) -> dict[str, str]:
    return document["metadata"].get("labels") or {}


def annotations_of(document: Json) -> dict[str, str]:
    return document["metadata"].get("annotations") or {}


def is_deleting(document: Json) -> bool:
    return "deletionTimestamp" in document["metadata"]


def by_age(document: Json) -> tuple[str, str]:
    """A sort key: oldest first, then by name."""
    return document["metadata"]["creationTimestamp"], name_of(document)


def controller_of(document: Json) -> Json | None:
    for owner in document["metadata"].get("ownerReferences") or ():
        if owner.get("controller"):
            return dict(owner)
    return None


def owner_keys(document: Json, kind: str) -> list[Key]:
    """The key of the controlling owner, if it is of this kind."""
    owner = controller_of(document)
    return [beside(document, owner["name"])] if owner and owner["kind"] == kind else []


def label_keys(document: Json, label: str) -> list[Key]:
    """The key of the object that a label names, if the label is set."""
    name = labels_of(document).get(label)
    return [beside(document, name)] if name else []


def owned_by(resource: Resource, owner: Json) -> list[Json]:
    """The `ownerReferences` of something that this object controls."""
    identity = {"name": name_of(owner), "uid": owner["metadata"]["uid"]}
    return [{**type_meta(resource), **identity, "controller": True, "blockOwnerDeletion": True}]


def condition_of(document: Json | None, kind: str) -> Json:
    """The condition of this type, or an empty one."""
    conditions: list[Json] = dig(document, "status.conditions", ())
    for condition in conditions:
        if condition["type"] == kind:
            return condition
    return {}


def ready_status(node: Json) -> str | None:
    """True, False, or Unknown for a Node that is unreachable."""
    return condition_of(node, "Ready").get("status")


def is_true(document: Json | None, kind: str) -> bool:
    return condition_of(document, kind).get("status") == "True"


def is_false(document: Json | None, kind: str) -> bool:
    return condition_of(document, kind).get("status") == "False"


def condition(kind: str, holds: bool, reason: str, message: str = "") -> Json:
    return {"type": kind, "status": str(holds), "reason": reason, "message": message}


def with_conditions(document: Json, now: datetime, *updates: Json) -> list[Json]:
    """The object's conditions after these updates; a transition time moves with the status."""
    conditions = {present["type"]: present for present in dig(document, "status.conditions", ())}
    for update in updates:
        present = conditions.get(update["type"], {})
        since = present.get("status") == update["status"] and present.get("lastTransitionTime")
        conditions[update["type"]] = {**update, "lastTransitionTime": since or timestamp(now)}
    return list(conditions.values())


def timestamp(moment: datetime) -> str:
    return moment.isoformat()[:19] + "Z"


def seconds_since(stamp: str, now: datetime) -> float:
    return (now - datetime.fromisoformat(stamp)).total_seconds()


def random_suffix(random: Random) -> str:
    return "".join(random.choices("bcdfghjklmnpqrstvwxz2456789", k=5))


def count_or_percent(value: int | str, total: int, *, round_up: bool) -> int:
    if isinstance(value, int):
        return value
    return (int(value.rstrip("%")) * total + (99 if round_up else 0)) // 100


def is_finished(pod: Json) -> bool:
    return dig(pod, "status.phase") in ("Succeeded", "Failed")
