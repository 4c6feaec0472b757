"""The rests in scale-down that follow a scale-up, a removal and a failed removal."""

from collections.abc import Iterator

from controller.model.reasons.keeping import CoolingDown
from controller.planning.census import Census
from controller.planning.roster import Roster


class Cooldowns:
    def __init__(self, census: Census) -> None:
        self._census = census
        self._running = [
            pause
            for roster in census.node_groups
            for pause in _cooldowns(census, roster)
            if not census.agenda.has_passed(pause.until)
        ]

    @property
    def hold_every_group(self) -> bool:
        return any(map(self._binds_all, self._running))

    def of(self, group: str, *, in_wave: bool = False) -> CoolingDown | None:
        """The longest that holds this group. Another group's scale-up does not break off a wave."""
        pauses = (
            each
            for each in self._running
            if each.group == group
            or (self._binds_all(each) and not (in_wave and each.after == "add"))
        )
        return max(pauses, key=lambda pause: pause.until, default=None)

    def _binds_all(self, pause: CoolingDown) -> bool:
        """A group whose retries keep failing must not freeze the others."""
        record = self._census.state.ledger.removals.of(pause.group)
        is_retry = pause.after == "failure" and record.failed_again
        return not (self._census.settings.scale_down_delay_type_local or is_retry)


def _cooldowns(census: Census, roster: Roster) -> Iterator[CoolingDown]:
    settings, record = census.settings, census.state.ledger.removals.of(roster.key)
    if grown := roster.record.grown:
        yield CoolingDown("add", roster.key, grown + settings.scale_down_delay_after_add)
    if record.failed:
        until = record.failed + settings.scale_down_delay_after_failure
        yield CoolingDown("failure", roster.key, until)
    if delay := settings.scale_down_delay_after_delete:
        # A removal starts the pause when it is decided, and again when Cluster API takes over.
        begun = [removal.since for removal in roster.removals if removal.step]
        if last := max(filter(None, [record.succeeded, *begun]), default=None):
            yield CoolingDown("delete", roster.key, last + delay)
