"""What the log holds about one pod."""

from dataclasses import dataclass

from controller.audit.lookup import Lookup
from controller.audit.story import UNDER_WAY, outcome_of
from controller.model.event import Entry
from controller.model.events.promises import CapacityAdopted
from controller.model.events.scale_up import DuplicateSuppressed, ScaleUpDecided, ScaleUpDeclined
from controller.model.facts.pods import Pod

SCALE_UP_DECISIONS = (ScaleUpDecided, DuplicateSuppressed, ScaleUpDeclined)
MOST_DECISIONS = 20


@dataclass(frozen=True, slots=True)
class LoggedPromise:
    id: int
    entries: list[Entry]
    """Retention may have dropped some of them, or all."""

    @property
    def name(self) -> str:
        match self.entries[0].event if self.entries else None:
            case ScaleUpDecided(group=group):
                return f"scale-up #{self.id} of {group}"
            case CapacityAdopted(group=group):
                return f"capacity that {group} already had on the way (#{self.id})"
        return f"promise #{self.id}"

    @property
    def outcome(self) -> str:
        return outcome_of(self.entries)

    @property
    def is_under_way(self) -> bool:
        return self.outcome.startswith(UNDER_WAY)


class PodHistory:
    """A StatefulSet reuses names, so this is about the latest pod of the name. Oldest first."""

    def __init__(self, lookup: Lookup, key: str) -> None:
        subject = f"pod/{key}"
        sighting = lookup.sighting(Pod, key, subject)
        self.key, self.pod, self.gone = key, sighting.fact, sighting.gone

        self.observations: list[Entry] = []
        self._bound: Entry | None = None
        is_name_reused = False
        for entry in reversed([*lookup.newest(subject, Pod)]):
            if self.pod and isinstance(entry.event, Pod) and entry.event.uid == self.pod.uid:
                self.observations.append(entry)
                if entry.event.node and not self._bound:
                    self._bound = entry
            else:
                is_name_reused = True

        start = self.observations[0].seq if is_name_reused and self.observations else 0
        self.decisions = [entry for entry in lookup.decisions(subject) if entry.seq > start]
        self.scale_up_decisions = _scale_up_decisions(self.decisions)[-MOST_DECISIONS:]
        ids = filter(None, map(promise_id, self.scale_up_decisions))
        self.promises = {id_: LoggedPromise(id_, lookup.story(id_)) for id_ in ids}

    @property
    def end_of_wait(self) -> Entry | None:
        return self._bound or self.gone

    @property
    def has_waited(self) -> bool:
        was_seen_unbound = bool(self.observations) and self.observations[0] is not self._bound
        return was_seen_unbound or bool(self.scale_up_decisions)

    def promise_in(self, decision: Entry) -> LoggedPromise | None:
        return self.promises.get(promise_id(decision))


def promise_id(decision: Entry) -> int:
    """Of the promise that covers the decision's pods; 0 if they get no node."""
    return 0 if isinstance(decision.event, ScaleUpDeclined) else decision.decision or 0


def _scale_up_decisions(decisions: list[Entry]) -> list[Entry]:
    found, previous = [], None
    for entry in decisions:
        if not isinstance(entry.event, SCALE_UP_DECISIONS):
            continue
        # Each scale-up is followed by an event that says only that its own pods are covered.
        is_covered = isinstance(entry.event, DuplicateSuppressed) and not entry.event.held
        if not (is_covered and entry.decision == previous):
            found.append(entry)
        previous = entry.seq
    return found
