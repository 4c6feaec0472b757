"""Warns of the template source `declared` at start, and again when the groups concerned change."""

import logging
from collections.abc import Sequence

from controller.model.event import Entry
from controller.model.events.lifecycle import ViewSynced
from controller.model.facts.groups import Group, InfraKind
from controller.model.settings import Settings
from controller.model.terminal import inert
from controller.state.state import State
from controller.status.templates import are_templates_loading, declared_warning

logger = logging.getLogger(__name__)


class DeclaredWarning:
    """A listener of the journal."""

    def __init__(self, state: State, settings: Settings) -> None:
        self._state = state
        self._settings = settings
        self._given: str | None = None

    def __call__(self, entries: Sequence[Entry]) -> None:
        concerns_groups = any(isinstance(e.event, ViewSynced | Group | InfraKind) for e in entries)
        if not concerns_groups or not self._state.ledger.synced:
            return
        view = self._state.view
        if are_templates_loading(view):
            return
        groups = [group for group in view.groups.values() if not group.excluded]
        warning = declared_warning(groups, view, self._settings)
        if warning and warning != self._given:
            logger.warning("%s", inert(warning))
        self._given = warning
