"""The present verdict on one node, worked out afresh."""

from datetime import datetime

from controller.model.events.scale_down import NodeKept, NodeUnneeded, RemovalDeferred
from controller.model.settings import Settings
from controller.planning.census import Census
from controller.planning.scale_down.decide import kept
from controller.planning.scale_down.selection import Selection
from controller.planning.scale_down.survey import Survey
from controller.state.state import State


def verdict_on(
    state: State, settings: Settings, now: datetime, node: str
) -> NodeKept | NodeUnneeded | RemovalDeferred | None:
    """None if there is no such node. Unlike the logged verdict, its numbers are current."""
    if node not in state.view.nodes:
        return None
    census = Census(state, settings, now)
    survey = Survey(census, scanned=None)
    cursor = 0
    while survey.is_open(node):
        cursor = survey.advance(cursor)
    if node in survey.kept:
        return kept(census, node, survey.kept[node])
    finding = survey.unneeded[node]
    wait = Selection(census, survey).deferred.get(node)
    return RemovalDeferred(node, finding.group, wait) if wait else finding
