"""What can still be read of a Machine or MachineSet that cannot be read whole.

With that much it keeps its place in its group, so that no node is bought for a slot that it fills
and no other group is held on its account.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy

import msgspec

from controller.kube.api import Json
from controller.model.event import Fact

_PATHS = """
    apiVersion kind metadata.namespace metadata.uid metadata.ownerReferences
    metadata.creationTimestamp metadata.deletionTimestamp metadata.labels metadata.annotations
    spec.clusterName spec.providerID spec.replicas spec.template.spec.version
    spec.template.spec.failureDomain spec.template.spec.bootstrap
    spec.template.spec.infrastructureRef status.nodeRef status.conditions status.v1beta2
""".split()  # noqa: SIM905 - a list would take a line for each
_ESSENTIAL = ("kind", "metadata.namespace", "metadata.ownerReferences")
_LONG_AGO = "2000-01-01T00:00:00Z"


def decode_partially(raw: msgspec.Raw, decode: Callable[[bytes], Fact]) -> Fact | None:
    """Its fact, from those of its fields that `decode` takes. None if its owner is in doubt."""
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
