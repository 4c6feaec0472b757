"""Invariant 6: while we run and reach the API, our traces are gone in bounded time."""

from contextlib import contextmanager

from controller.simulation.documents import is_deleting, name_of
from tests.seeded.checker import tolerances
from tests.seeded.checker.effects import SOFT_TAINT, traces_on
from tests.seeded.checker.history import GROUP_KINDS, key_of, now
from tests.seeded.checker.rest import may_be_unneeded

_LOOK_SECONDS = 10


class Traces:
    def __init__(self, history, replacements):
        self._history = history
        self._replacements = replacements
        self.autoscaler = None
        self._placed = {}
        """By key and trace: the able time at which it was placed, or last had a reason to stay."""
        self._judged_at = 0.0
        self._impairments = 0
        self._impaired_at = 0.0
        self._impaired_seconds = 0.0
        self.longest_seconds = 0.0
        self.forbidden = set()
        """The names of the objects that we may no longer patch."""

    @contextmanager
    def impairment(self):
        """Stops the clock of every trace."""
        if not self._impairments:
            self._impaired_at = now()
        self._impairments += 1
        try:
            yield
        finally:
            self._impairments -= 1
            if not self._impairments:
                self._impaired_seconds += now() - self._impaired_at

    def _able_time(self):
        return (self._impaired_at if self._impairments else now()) - self._impaired_seconds

    def record(self, write):
        document = write.after or write.before
        if document["kind"] in ("Node", "Machine", *GROUP_KINDS):
            key, present = key_of(document), traces_on(write.after)
            for trace in traces_on(write.before):
                if trace not in present:
                    self._placed.pop((key, trace), None)
            for trace in present:
                self._placed.setdefault((key, trace), self._able_time())

    def overdue(self):
        """Call it before each write is recorded: it judges the time since the one before."""
        if (able_time := self._able_time()) < self._judged_at + _LOOK_SECONDS:
            return
        self._judged_at = able_time
        for (key, trace), placed in list(self._placed.items()):
            if self._may_stay(self._history.get(key), trace):
                self._placed[key, trace] = able_time
                continue
            self.longest_seconds = max(self.longest_seconds, age := able_time - placed)
            if age > tolerances.TRACE_LIFETIME:
                del self._placed[key, trace]
                yield f"{trace} has been on {key} for {age:.0f} s"

    def _may_stay(self, document, trace):
        if document["kind"] != "Node":
            is_spent_mark = trace.endswith("/delete-machine") and is_deleting(document)
            return is_spent_mark or name_of(document) in self.forbidden
        history, name = self._history, name_of(document)
        if (machine := history.machine_on(name)) and is_deleting(machine):
            return True
        return trace == SOFT_TAINT and (
            may_be_unneeded(history, document, self.autoscaler.settings)
            or self._replacements.is_awaited(name)
        )
