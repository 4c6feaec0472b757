"""Rules that look at a node's name, labels and taints, and not at its load."""

from collections.abc import Sequence

from controller.model.facts.nodes import Node
from controller.model.facts.pods import Shape
from controller.model.facts.selectors import (
    NODE_NAME_FIELD,
    Labels,
    NodeTerm,
    Requirement,
    Selector,
    Taint,
    Toleration,
)
from controller.model.reason import Reason
from controller.model.reasons.fit import LabelMismatch, LabelMissing, MatchesNoNode

CORDON_TAINT = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


def admits(shape: Shape, node: Node) -> bool:
    """Whether a DaemonSet with this pod would run on the node, given room."""
    return (
        selected(shape.node_selector, shape.node_affinity, node)
        and untolerated(shape.tolerations, node) is None
    )


def selected(selector: Selector, affinity: Sequence[NodeTerm], node: Node) -> bool:
    return selector.matches(node.labels) and (
        not affinity or any(term.matches(node.key, node.labels) for term in affinity)
    )


def tolerated(tolerations: Sequence[Toleration], taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in tolerations)


def untolerated(tolerations: Sequence[Toleration], node: Node) -> Taint | None:
    for taint in node.taints:
        if taint.effect != "PreferNoSchedule" and not tolerated(tolerations, taint):
            return taint
    return None


def unmet(terms: Sequence[NodeTerm], node: Node, needed_by: str) -> Reason | None:
    """None if there are no terms or one matches; otherwise why the nearest one does not."""
    if not terms or any(term.matches(node.key, node.labels) for term in terms):
        return None
    failures = [
        _failures(term.labels, node.labels) + _failures(term.fields, {NODE_NAME_FIELD: node.key})
        for term in terms
        if term.labels.requirements or term.fields.requirements
    ]
    if not failures:
        return MatchesNoNode(needed_by)
    nearest = min(failures, key=len)
    # A wrong value settles the matter, whereas a missing label may only be undeclared.
    requirement, found = min(nearest, key=lambda failure: failure[1] is None)
    if found is None:
        return LabelMissing(requirement.key, needed_by)
    return LabelMismatch(requirement, found, needed_by)


def _failures(selector: Selector, labels: Labels) -> list[tuple[Requirement, str | None]]:
    return [(r, labels.get(r.key)) for r in selector.requirements if not r.matches(labels)]
