"""The deadlines and backoff that other flags would have had.

Both are fixed when they are logged. Against the recorded ones, a shorter provision time or a longer
backoff would seem to change nothing.
"""

from copy import deepcopy
from dataclasses import replace
from datetime import timedelta

from controller.audit.states import with_ledger
from controller.model.event import Entry, Fact, Gone
from controller.model.events.promises import CapacityAdopted, PromiseResumed
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.settings import Settings
from controller.planning.scale_up.promises import shortest_trial
from controller.state import growth_fold
from controller.state.growth import Growth
from controller.state.state import State


class WhatIfDeadlines:
    """A second growth ledger, folded from the recorded events under the other settings."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._growth: Growth | None = None

    def applied_to(self, state: State, settings: Settings) -> State:
        """The result shares all else with `state`, so it must not be changed."""
        if settings == self._state.ledger.settings:
            return state
        ledger = replace(state.ledger, settings=settings, growth=self._ledger(settings))
        return with_ledger(state, ledger)

    def fold(self, entry: Entry, settings: Settings | None) -> None:
        """Call it before the event is folded into the recorded state."""
        ledger, view, event = self._state.ledger, self._state.view, entry.event
        if settings is None or settings == ledger.settings:
            self._growth = None
            return
        growth = self._ledger(settings)
        if isinstance(event, Fact | Gone):
            if not ledger.synced:
                growth_fold.observe_late(growth, view, event)
            growth_fold.observe(growth, view, entry, settings)
            return
        if isinstance(event, ScaleUpDecided | CapacityAdopted | PromiseResumed):
            deadline = event.deadline + self._extension(event.group, settings)
            if isinstance(event, CapacityAdopted):
                trial = shortest_trial(settings)
                deadline = max(deadline, min(entry.time + trial, event.deadline))
            entry = replace(entry, event=replace(event, deadline=deadline))
        growth_fold.conclude(growth, view, entry, settings, ledger.changes)

    def _ledger(self, settings: Settings) -> Growth:
        if self._growth is None:
            self._growth = deepcopy(self._state.ledger.growth)
            for key, record in self._growth.groups.items():
                for promise in record.promises:
                    promise.deadline += self._extension(key, settings)
        return self._growth

    def _extension(self, key: str, settings: Settings) -> timedelta:
        group = self._state.view.groups.get(key)
        if group and group.options.max_node_provision_time is not None:
            return timedelta(0)
        recorded = self._state.ledger.settings
        return settings.max_node_provision_time - recorded.max_node_provision_time
