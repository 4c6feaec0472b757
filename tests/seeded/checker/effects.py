"""What one write did, read from the object before and after it."""

from dataclasses import dataclass
from enum import Enum

from controller.simulation import names
from controller.simulation.documents import annotations_of, changes, dig, replacing
from tests.seeded.checker.history import replicas_of

# Spelled apart from the controller's own, so that a misspelling there shows.
FENCE = "ToBeDeletedByClusterAutoscaler"
SOFT_TAINT = "DeletionCandidateOfClusterAutoscaler"
CORDON = "cordon"
NODE_TRACES = "capstan.cluster.x-k8s.io/traces"
GROUP_RECEIPT = "capstan.cluster.x-k8s.io/group-receipt"
SET_RECEIPT = "capstan.cluster.x-k8s.io/set-receipt"
HOOKS = (f"{names.PRE_DRAIN_HOOK}/capstan", f"{names.PRE_TERMINATE_HOOK}/capstan")

_BOOKKEEPING = {"resourceVersion": None, "generation": None, "managedFields": None}


class Act(Enum):
    RAISE = "raised the replicas of"
    LOWER = "lowered the replicas of"
    DELETE = "deleted"
    EVICT = "evicted"
    PLACE = "placed a trace on"
    RELEASE = "took a trace of its own off"
    TAKE_OVER = "took another autoscaler's taint off"
    OVERWRITE = "changed what is not its own in"


@dataclass(frozen=True)
class Effect:
    act: Act
    what: str = ""


def traces_on(document):
    """Those that name us."""
    if document is None:
        return []
    notes = annotations_of(document)
    if document["kind"] == "Node":
        return [trace for trace in notes.get(NODE_TRACES, "").split(",") if trace]
    # Cluster API copies a MachineDeployment's annotations onto its sets.
    is_copy = document["kind"] == "MachineSet" and document["metadata"].get("ownerReferences")
    own = (SET_RECEIPT,) if is_copy else (GROUP_RECEIPT, SET_RECEIPT, *HOOKS)
    signed = [key for key in (names.PAUSED, names.DELETE_MACHINE) if notes.get(key) == "capstan"]
    return [key for key in own if key in notes] + signed


def effects_of(write):
    before, after = write.before, write.after
    if write.verb in ("delete", "evict"):
        return [Effect(Act.DELETE if write.verb == "delete" else Act.EVICT)]
    if before is None or after is None:
        return [Effect(Act.OVERWRITE, "the whole object")]
    old, new = traces_on(before), traces_on(after)
    found = [Effect(Act.PLACE, trace) for trace in new if trace not in old]
    found += [Effect(Act.RELEASE, trace) for trace in old if trace not in new]
    if difference := replicas_of(after) - replicas_of(before):
        found.append(Effect(Act.RAISE if difference > 0 else Act.LOWER))
    if before["kind"] == "Node":
        found += _on_node(before, after)
    if other := changes(_foreign(before), replacing(_foreign(before), _foreign(after))):
        found.append(Effect(Act.OVERWRITE, str(other)))
    return found


def _on_node(before, after):
    old, new = (_foreign_marks(node) for node in (before, after))
    # A cordon that is only disowned stays, for Cluster API's drain.
    added = [mark for mark in new if mark not in old and mark["key"] not in traces_on(before)]
    lifted = [mark["key"] for mark in old if mark not in new]
    inherited = (FENCE, SOFT_TAINT, CORDON) if FENCE in lifted else (SOFT_TAINT,)
    # The annotation may still list a taint that someone has taken off.
    renewed = [key for key in _taint_keys(after) if key not in _taint_keys(before)]
    return [
        *(Effect(Act.PLACE, key) for key in renewed if key in traces_on(before)),
        *(Effect(Act.OVERWRITE, mark["key"]) for mark in added),
        *(Effect(Act.TAKE_OVER if key in inherited else Act.OVERWRITE, key) for key in lifted),
    ]


def _taint_keys(node):
    return [taint["key"] for taint in dig(node, "spec.taints", ())]


def _foreign_marks(node):
    cordon = [{"key": CORDON}] if dig(node, "spec.unschedulable") else []
    marks = [*dig(node, "spec.taints", ()), *cordon]
    return [mark for mark in marks if mark["key"] not in traces_on(node)]


def _foreign(document):
    """The object without all that the other effects account for."""
    ours = {NODE_TRACES, GROUP_RECEIPT, *traces_on(document)}
    notes = {key: value for key, value in annotations_of(document).items() if key not in ours}
    spec = {**document.get("spec", {}), "replicas": None, "taints": None, "unschedulable": None}
    return {
        "metadata": {**document["metadata"], **_BOOKKEEPING, "annotations": notes},
        "spec": spec,
    }
