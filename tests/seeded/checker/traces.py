"""Invariant 6: while we run and reach the API, our traces are gone in bounded time."""

from contextlib import contextmanager

from controller.simulation.documents import is_deleting, name_of
from tests.seeded.checker import tolerances
from tests.seeded.checker.effects import SOFT_TAINT, traces_on
from tests.seeded.checker.history import GROUP_KINDS, key_of, now


class Traces:
    def __init__(self, history):
        self._history = history
        self._placed = {}
        """By key and trace: the able time at which it was placed."""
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
                if trace != SOFT_TAINT:
                    self._placed.setdefault((key, trace), self._able_time())

    def overdue(self):
        for (key, trace), placed in list(self._placed.items()):
            age = self._able_time() - placed
            if age > self.longest_seconds and self._is_ours_to_remove(key, trace):
                self.longest_seconds = age
                if age > tolerances.TRACE_LIFETIME:
                    del self._placed[key, trace]
                    yield f"{trace} has been on {key} for {age:.0f} s"

    def _is_ours_to_remove(self, key, trace):
        is_forbidden = key.rpartition("/")[2] in self.forbidden
        return not is_forbidden and not self._goes_with_its_object(key, trace)

    def _goes_with_its_object(self, key, trace):
        """The fence of a node whose Machine is being deleted stays, and so does a pool's mark."""
        document = self._history.get(key)
        if document["kind"] == "Node":
            machine = self._history.machine_on(name_of(document))
            return machine is None or is_deleting(machine)
        return trace.endswith("/delete-machine") and is_deleting(document)
