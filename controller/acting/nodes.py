"""Our taints and our cordon. The same patch that sets one notes it as ours, in an annotation."""

from collections.abc import Callable, Collection
from datetime import datetime

from controller.acting.live import Live, read
from controller.kube.api import Api, Conflict, Json, NotFound, Ref
from controller.kube.resources import NODES
from controller.model.names import CORDON, FENCE_TAINT, OUR_TRACES, SOFT_TAINT

EFFECTS = {FENCE_TAINT: "NoSchedule", SOFT_TAINT: "PreferNoSchedule"}
FENCE = (FENCE_TAINT, CORDON)
_PREDECESSOR = "cluster-autoscaler"
_ATTEMPTS = 5


class _Draft:
    def __init__(self, node: Live) -> None:
        self.node = node
        spec = node.document.get("spec", {})
        self.taints: list[Json] = list(spec.get("taints") or ())
        self.cordoned = self._was_cordoned = bool(spec.get("unschedulable"))
        self.ours = list(node.receipt(OUR_TRACES))
        self.changed: list[str] = []

    def has(self, trace: str) -> bool:
        return self.cordoned if trace == CORDON else any(t["key"] == trace for t in self.taints)

    def drop(self, trace: str) -> None:
        self.cordoned &= trace != CORDON
        self.taints = [taint for taint in self.taints if taint["key"] != trace]
        self.changed.append(trace)

    def patch(self) -> Json:
        spec: Json = {"taints": self.taints or None}
        if self.cordoned != self._was_cordoned:
            spec["unschedulable"] = self.cordoned or None
        # A merge patch replaces the whole list of taints, so it has to be conditional.
        metadata = {
            "resourceVersion": self.node.resource_version,
            "annotations": {OUR_TRACES: ",".join(self.ours) or None},
        }
        return {"metadata": metadata, "spec": spec}


async def read_node(api: Api, name: str) -> Live | None:
    return await read(api, Ref(NODES, None, name))


async def place(api: Api, name: str, traces: Collection[str], now: datetime) -> list[str]:
    """What the node has already is left as it is, and does not become ours."""

    def edit(draft: _Draft) -> None:
        for trace in (trace for trace in traces if not draft.has(trace)):
            if trace == CORDON:
                draft.cordoned = True
            else:
                value = str(int(now.timestamp()))
                draft.taints.append({"key": trace, "value": value, "effect": EFFECTS[trace]})
            if trace not in draft.ours:
                draft.ours.append(trace)
            draft.changed.append(trace)

    return await _amend(api, name, edit, "set")


async def lift(api: Api, name: str, traces: Collection[str], *, uncordon: bool = True) -> list[str]:
    """Lifts those of `traces` that are ours. Without `uncordon` a cordon is only disowned."""

    def edit(draft: _Draft) -> None:
        for trace in [trace for trace in draft.ours if trace in traces]:
            draft.ours.remove(trace)
            if trace == CORDON and not uncordon:
                draft.changed.append("our claim to its cordon")
            else:
                draft.drop(trace)

    return await _amend(api, name, edit, "lifted")


async def lift_inherited(api: Api, name: str) -> list[str]:
    """Cluster Autoscaler's taints, and a cordon only if the API server says that it set that."""

    def edit(draft: _Draft) -> None:
        for trace in EFFECTS:
            if draft.has(trace) and trace not in draft.ours:
                draft.drop(trace)
        if FENCE_TAINT in draft.changed and _cordoned_by(draft.node) == {_PREDECESSOR}:
            draft.drop(CORDON)

    return await _amend(api, name, edit, "lifted Cluster Autoscaler's")


def _cordoned_by(node: Live) -> set[str]:
    return {
        entry.get("manager", "")
        for entry in node.document["metadata"].get("managedFields") or ()
        if "f:unschedulable" in entry.get("fieldsV1", {}).get("f:spec", {})
    }


async def _amend(api: Api, name: str, edit: Callable[[_Draft], None], verb: str) -> list[str]:
    for _ in range(_ATTEMPTS):
        node = await read_node(api, name)
        if node is None:
            return []
        draft = _Draft(node)
        edit(draft)
        if not draft.changed:
            return []
        try:
            await api.patch(node.ref, draft.patch())
        except Conflict:
            continue
        except NotFound:
            return []
        return [f"{node.ref}: {verb} {', '.join(draft.changed)}"]
    raise Conflict(409, f"node {name} changed under each of {_ATTEMPTS} attempts to patch it")
