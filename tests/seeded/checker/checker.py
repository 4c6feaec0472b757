"""Holds the invariants of docs/guarantees.md against every write that the API servers take.

It reads the objects and the log's events, and imports nothing that plans, folds or acts.
Invariant 7, that a lost log costs no safety, has no rule of its own: no rule makes any allowance
for a lost log. Invariant 8 is checked on the log files, in replaying.py.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from controller.model.events.scale_up import ScaleUpDecided
from controller.simulation.documents import dig
from tests.seeded.checker import limits, writes
from tests.seeded.checker.demand import Demand
from tests.seeded.checker.effects import Act
from tests.seeded.checker.exactness import Exactness
from tests.seeded.checker.history import History, now
from tests.seeded.checker.replacements import Replacements
from tests.seeded.checker.testimony import Testimony
from tests.seeded.checker.traces import Traces

REPORTS = ("Event", "ConfigMap")


@dataclass(frozen=True)
class Violation:
    invariant: int
    seconds: float
    finding: str

    def __str__(self):
        return f"invariant {self.invariant} at {self.seconds:.3f} s: {self.finding}"


class Checker:
    def __init__(self, cluster):
        self.violations = []
        self.tally = Counter()
        self.history = History(cluster)
        self.demand = Demand(self.history, cluster.clock, self.tally)
        self.replacements = Replacements(self.history, self.demand, self.tally)
        self.traces = Traces(self.history, self.replacements)
        self._exactness = Exactness(self.history)
        self._testimonies = {}
        self._objections = {}
        for server in dict.fromkeys((cluster.management_server, cluster.workload_server)):
            for write in server.history:
                self._take(write)
            server.subscribe(self._take)

    def follow(self, autoscaler):
        testimony = self._testimonies[autoscaler.management.name] = Testimony(autoscaler)
        self.traces.autoscaler = autoscaler
        autoscaler.subscribe(partial(self._read, testimony))
        return testimony

    def report(self, invariant, findings):
        self.violations += [Violation(invariant, now(), finding) for finding in findings]

    def unsafe(self):
        """The violations, without those that mean something only under a supervised process."""
        return [violation for violation in self.violations if violation.invariant != 6]

    def _read(self, testimony, entries):
        for entry in entries:
            testimony.record(entry)
            self.replacements.read(entry, testimony)
            if isinstance(entry.event, ScaleUpDecided):
                # It is held against the write, which a deposed leader never gets to make.
                self._objections[id(entry)] = self.demand.objection(entry, testimony)

    def _take(self, write):
        testimony = self._testimonies.get(write.client)
        kind = write.ref.resource.kind
        if kind == "Lease":
            holders = {dig(each, "spec.holderIdentity") for each in (write.before, write.after)}
            if testimony and len(holders) > 1:
                testimony.leads_since = now()
            self.history.record(write)
            return
        if testimony is None:
            self.report(3, self._exactness.judge_others(write))
        elif kind in REPORTS:
            self.report(5, writes.without_lease(writes.OurWrite(write, self.history, testimony)))
            return
        elif kind in limits.STATUS_OWNERS:
            self._judge_status(writes.OurWrite(write, self.history, testimony))
        else:
            self._judge(writes.OurWrite(write, self.history, testimony))
        self.report(6, self.traces.overdue())
        self.history.record(write)
        self.traces.record(write)
        self.demand.record(write, testimony is not None)
        self.replacements.record(write)

    def _judge(self, write):
        for invariant, rule in writes.RULES:
            self.report(invariant, rule(write))
        self.report(3, self._exactness.judge_ours(write))
        intent = write.scale_up() if write.change > 0 else None
        if intent and (objection := self._objections.get(id(intent.entry))):
            self.report(2, [objection])
        self.report(4, limits.beyond_limits(write, intent) if intent else ())
        self.report(10, self.replacements.judge(write))
        self.tally["writes judged"] += 1
        self._count(write)

    def _judge_status(self, write):
        self.report(1, limits.status_without_intent(write))
        self.report(5, writes.without_lease(write))
        self.report(11, limits.provisioned_too_soon(write))
        self.tally["statuses judged"] += 1

    def _count(self, write):
        is_group = write.group is write.before
        if write.restores:
            self.tally["decrements taken back"] += 1
        elif write.change and is_group:
            self.tally["scale-ups" if write.change > 0 else "decrements"] += 1
            if write.change < 0 and self.history.is_split(write.group):
                self.tally["decrements in a split group"] += 1
        for effect in write.effects:
            if effect.act in (Act.DELETE, Act.EVICT):
                self.tally[f"{write.kind}s {effect.act.value}"] += 1
