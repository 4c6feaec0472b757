"""The present verdict on one node, worked out afresh."""

from datetime import datetime

from controller.model.events.scale_down import NodeKept, NodeUnneeded, RemovalDeferred
from controller.model.settings import Settings
from controller.planning.disruption.decide import kept
from controller.planning.disruption.scan import Survey
from controller.planning.disruption.selection import Selection
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.state.state import State


def verdict_on(
    state: State, settings: Settings, now: datetime, node: str
) -> NodeKept | NodeUnneeded | RemovalDeferred | None:
    """None if there is no such node. Unlike the logged verdict, its numbers are current."""
    if node not in state.view.nodes:
        return None
    snapshot = ClusterSnapshot(state, settings, now)
    survey = Survey(snapshot, scanned=None)
    cursor = 0
    while survey.is_open(node):
        cursor = survey.advance(cursor)
    if node in survey.kept:
        return kept(snapshot, node, survey.kept[node])
    finding = survey.unneeded[node]
    wait = Selection(snapshot, survey).deferred.get(node)
    return RemovalDeferred(node, finding.group, wait) if wait else finding
