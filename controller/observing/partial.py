"""What can still be read of an object that its decoder rejects."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy

import msgspec

from controller.kube.api import Json
from controller.model.event import Fact
from controller.observing.wire import NodeBinding, Wire

_PATHS = """
    apiVersion kind metadata.namespace metadata.uid metadata.ownerReferences
    metadata.creationTimestamp metadata.deletionTimestamp metadata.labels metadata.annotations
    spec.clusterName spec.providerID spec.replicas spec.template.spec.version
    spec.template.spec.failureDomain spec.template.spec.bootstrap
    spec.template.spec.infrastructureRef status.nodeRef status.conditions status.v1beta2
""".split()  # noqa: SIM905 - a list would take a line for each
_ESSENTIAL = ("kind", "metadata.namespace", "metadata.ownerReferences")
_LONG_AGO = "2000-01-01T00:00:00Z"


class _Name(Wire, frozen=True):
    name: str
    namespace: str | None = None


class _Named(Wire, frozen=True):
    metadata: _Name
    spec: msgspec.Raw = msgspec.Raw(b"{}")


def name_and_node(raw: msgspec.Raw) -> tuple[str, str]:
    """An object's `[namespace/]name` and its node, each empty if it cannot be read."""
    name = ""
    try:
        found = msgspec.json.decode(raw, type=_Named)
        name = "/".join(filter(None, (found.metadata.namespace, found.metadata.name)))
        return name, msgspec.json.decode(found.spec, type=NodeBinding).node_name
    except (ValueError, msgspec.MsgspecError, RecursionError):
        return name, ""


def decode_partially(raw: msgspec.Raw, decode: Callable[[bytes], Fact]) -> Fact | None:
    """A Machine's or MachineSet's fact, from the fields that `decode` accepts.

    With that much it keeps its place in its group, so that no node is bought for a slot that it
    fills and no other group waits for it. None if its owner is in doubt.
    """
    try:
        whole = msgspec.json.decode(raw)
        metadata = {"name": whole["metadata"]["name"], "creationTimestamp": _LONG_AGO}
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    kept: Json = {"apiVersion": "", "kind": "", "metadata": metadata, "spec": {}}
    fact = None
    for path in _PATHS:
        try:
            trial = _with_field(kept, whole, path)
            fact, kept = decode(msgspec.json.encode(trial)), trial
        except Exception:
            # It may be a fault of ours that made the object unreadable, and here it is again.
            if path in _ESSENTIAL:
                return None
    return fact


def _with_field(kept: Json, whole: Json, path: str) -> Json:
    *parents, last = path.split(".")
    result = deepcopy(kept)
    with suppress(LookupError, TypeError):
        source, target = whole, result
        for name in parents:
            source, target = source[name], target.setdefault(name, {})
        target[last] = source[last]
    return result
