"""Invariant 10: new nodes come first, are bought once, and no replacement is reversed.

The log says what was meant, and the API's writes say what came of it. As for invariant 2, a
decision is judged when it is made, and that is held against the write that carries it out.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

from controller.model.events.promises import NodeArrived, PromiseBroken
from controller.model.events.removal import RemovalAbandoned, RemovalDecided
from controller.model.events.replacement import ReplacementDecided, ReplacementUndone
from controller.model.events.scale_up import ScaleUpDecided
from controller.simulation import names
from controller.simulation.documents import annotations_of, name_of
from tests.seeded.checker import tolerances
from tests.seeded.checker.consent import Consent, is_replaced
from tests.seeded.checker.effects import Act, Effect
from tests.seeded.checker.history import bounds_of, key_of, now, replicas_of, uid_of


@dataclass
class Replacement:
    entry: object
    testimony: object
    time: float
    horizon: float
    """A node that became usable after this may have been taken for one of its own."""
    fleet: Counter
    """The replicas of each group when it was decided."""
    wanted: Counter = field(default_factory=Counter)
    raised: dict = field(default_factory=dict)
    """By group: the replicas that it wrote, until anybody lowers them."""
    removed: set = field(default_factory=set)
    endings: list = field(default_factory=list)
    """The entries that undid it. A log that is restored from a backup may lack them."""
    has_failed: bool = False
    """A removal was given up, so Cluster API may have made its Machine again."""

    @property
    def is_undone(self):
        return any(map(self.testimony.holds, self.endings))

    @property
    def victims(self):
        return {victim.uid for victim in self.entry.event.victims}

    @property
    def outcome(self):
        old = Counter(each.group for each in self.entry.event.removals for _ in each.victims)
        return self.fleet + self.wanted - old


class Replacements:
    def __init__(self, history, demand, tally):
        self.calm_since = math.inf
        """Whoever makes the faults can say since when they, demand and prices have stood still."""
        self._history = history
        self._demand = demand
        self._tally = tally
        self._consent = Consent(history)
        self._all = []
        self._usable = {}
        """By node: its group's name, when it first was usable, and when it stopped being so."""
        self._judged = {}
        """By the identity of a launch's or a removal's entry: its replacement and objection."""

    def record(self, write):
        self._consent.record(write)
        document = write.after or write.before
        if document["kind"] == "Node":
            name, group = name_of(document), annotations_of(document).get(names.GROUP)
            _, first, until = self._usable.get(name, (group, math.inf, math.inf))
            if write.after and self._demand.orders.has_started(document):
                self._usable[name] = group, min(first, now()), math.inf
            elif name in self._usable:
                self._usable[name] = group, first, min(until, now())
        elif write.before and replicas_of(write.after) < replicas_of(write.before):
            for each in self._all:
                each.raised.pop(key_of(document), None)

    def read(self, entry, testimony):
        event, own = entry.event, (each for each in self._all[::-1] if testimony.holds(each.entry))
        if isinstance(event, ReplacementDecided):
            fleet = Counter({key_of(each): replicas_of(each) for each in self._history.groups()})
            self._all.append(Replacement(entry, testimony, now(), testimony.horizon(), fleet))
            self._tally["replacements begun" if event.removals else "probes of stock"] += 1
        elif isinstance(event, ReplacementUndone):
            for each in (each for each in own if each.entry.seq == event.decision):
                each.endings.append(entry)
                self._tally["replacements undone"] += bool(each.victims)
        elif isinstance(event, RemovalAbandoned):
            for each in own:
                each.endings += [entry for victim in event.victims if victim.uid in each.victims]
                each.has_failed |= any(victim.uid in each.removed for victim in event.victims)
        elif isinstance(event, ScaleUpDecided) and (latest := next(own, None)):
            if entry.seq - latest.entry.seq <= len(latest.entry.event.groups):
                latest.wanted[event.group] = len(event.nodes)
                objection = self._bought_twice(latest, entry, testimony)
                self._judged[id(entry)] = latest, objection or _rash(latest, entry, testimony)
        elif isinstance(event, RemovalDecided) and any(map(is_replaced, event.victims)):
            uids = {victim.uid for victim in event.victims}
            found = next((each for each in own if uids <= each.victims), None)
            objection = self._too_soon(found, testimony) or self._consent.objection(
                entry, testimony
            )
            self._judged[id(entry)] = found, objection

    def judge(self, write):
        if write.change > 0 and (intent := write.scale_up()):
            replacement, objection = self._judged.get(id(intent.entry), (None, None))
            if replacement:
                replacement.raised[write.key] = replicas_of(write.after)
                yield from filter(None, (objection, self._repeats(replacement)))
        elif write.subject and {Effect(Act.DELETE), Effect(Act.EVICT)} & set(write.effects):
            for intent in write.removals():
                for victim in (v for v in intent.victims if v.uid == uid_of(write.subject)):
                    yield from self._consent.judge_drain(write, intent.entry, victim)
                    yield from self._judge_removal(write, intent.entry, victim)

    def is_awaited(self, node):
        """An open replacement is to remove it."""
        open_ones = (r for r in self._all if not r.is_undone and r.testimony.holds(r.entry))
        return any(v.node == node for each in open_ones for v in each.entry.event.victims)

    def not_undone(self):
        """The purchases that have brought no node, and that could be taken back."""
        for each in self._all:
            for key, replicas in each.raised.items():
                group = self._history.get(key)
                # A pool's provider would choose which instance goes.
                may_shrink = group["kind"] != "MachinePool" and replicas > bounds_of(group)[0]
                if may_shrink and not self._arrived(key, each.horizon):
                    yield f"{key} keeps the replicas of #{each.entry.seq}, which brought no node"

    def _judge_removal(self, write, entry, victim):
        replacement, objection = self._judged.get(id(entry), (None, None))
        if objection:
            yield objection
        elif replacement and write.kind == "Machine" and victim.uid not in replacement.removed:
            replacement.removed.add(victim.uid)
            self._tally["nodes replaced"] += 1
            self._tally["replacements finished"] += replacement.removed == replacement.victims
            yield from filter(None, [self._reverses(replacement) or self._repeats(replacement)])

    def _arrived(self, group, since, usable_at=-math.inf):
        name = group.rpartition("/")[2]
        spans = (span for owner, *span in self._usable.values() if owner == name)
        return sum(first >= since and until >= usable_at for first, until in spans)

    def _too_soon(self, replacement, testimony):
        if replacement is None or replacement.is_undone:
            return "replaced a node without an open replacement"
        for group in replacement.entry.event.groups:
            usable = self._arrived(group, replacement.horizon, testimony.horizon())
            if usable < (wanted := replacement.wanted[group] or 1):
                return f"replaced a node while {usable} of {wanted} new ones in {group} were usable"
        return None

    def _bought_twice(self, replacement, entry, testimony):
        """In whichever log. A probe names no victims, and stands for any."""
        coming = {key_of(group) for group, _ in self._demand.promised(entry, testimony)}
        patience = testimony.autoscaler.settings.max_node_provision_time.total_seconds()
        for earlier in (each for each in self._all[:-1] if now() - each.time < patience):
            if earlier.victims & replacement.victims or not earlier.victims:
                for group in sorted(coming & earlier.raised.keys()):
                    if self._arrived(group, earlier.horizon) < earlier.wanted[group]:
                        return f"bought again while the nodes of {group} were on their way"
        return None

    def _calm_before(self, replacement):
        return [each for each in self._all if self.calm_since <= each.time < replacement.time]

    def _reverses(self, replacement):
        for earlier in self._calm_before(replacement):
            was_made = earlier.removed and not earlier.has_failed
            if was_made and earlier.fleet == replacement.outcome != replacement.fleet:
                return f"#{replacement.entry.seq} reverses #{earlier.entry.seq}"
        return None

    def _repeats(self, replacement):
        """An attempt counts if it has cost a node, old or new."""
        attempts = [
            each
            for each in self._calm_before(replacement)
            if (each.fleet, each.outcome) == (replacement.fleet, replacement.outcome)
            and (each.removed or any(self._arrived(group, each.time) for group in each.wanted))
        ]
        if len(attempts) >= tolerances.SETBACKS:
            return f"#{replacement.entry.seq} repeats what {len(attempts)} others did in vain"
        return None


def _rash(replacement, entry, testimony):
    """A group that has not delivered is asked for one node, after a pause that doubles."""
    group, settings, failures = entry.event.group, testimony.autoscaler.settings, []
    for each in testimony.entries:
        if isinstance(each.event, NodeArrived) and each.event.group == group:
            failures = []
        elif isinstance(each.event, PromiseBroken) and each.event.group == group:
            failures += [each] if each.event.backs_off else []
    if not failures:
        return None
    if replacement.wanted.total() > 1 or len(replacement.entry.event.groups) > 1:
        return f"asked for more than one node, though {group} has failed"
    first, longest = (
        settings.initial_node_group_backoff_duration,
        settings.max_node_group_backoff_duration,
    )
    pause, last = first, failures[0].time
    for time in (each.time for each in failures[1:]):
        if time - last > settings.node_group_backoff_reset_timeout:
            pause = first
        elif time - last >= pause:
            pause = min(2 * pause, longest)
        else:
            continue
        last = time
    if entry.time - last < pause:
        return f"asked {group} again {entry.time - last} after it failed, instead of {pause}"
    return None
