"""Invariant 3: only the chosen Machine goes, once, and the floor holds."""

from collections import Counter, defaultdict

from controller.simulation import names
from controller.simulation.documents import (
    annotations_of,
    count_or_percent,
    dig,
    is_deleting,
    is_false,
)
from tests.seeded.checker import tolerances
from tests.seeded.checker.effects import GROUP_RECEIPT, HOOKS
from tests.seeded.checker.history import GROUP_KINDS, is_healthy, key_of, now, replicas_of, uid_of

SETTLING_SECONDS = 300
"""After this long at rest, Cluster API has done all that someone's decrement will make it do."""


class Exactness:
    def __init__(self, history):
        self._history = history
        self._paid = set()
        """The UIDs of the victims for which replicas are lowered, and the intents for slots."""
        self._others_took = Counter()
        """By group: the Machines that Cluster API may delete for decrements that were not ours."""
        self._slots_closed = defaultdict(list)
        """By group: when we last looked, for each empty slot that we took back.

        A set that is behind may still fill one. It then deletes a Machine that has no node, or one
        that somebody has marked since.
        """
        self._stirred = {}
        self._ever_lowered = set()

    def judge_ours(self, write):
        if write.change < 0:
            self._ever_lowered.add(key_of(write.group))
        if not write.change or key_of(write.group) != write.key:
            return
        if write.restores:
            self._paid -= set(annotations_of(write.before)[GROUP_RECEIPT].split(","))
        elif write.change < 0:
            yield from self._judge_decrement(write)

    def _judge_decrement(self, write):
        machines = {uid_of(each): each for each in self._history.machines_of(write.before)}
        for intent in write.removals():
            victims = [machines[v.uid] for v in intent.victims if v.uid in machines]
            owed = {uid_of(victim): 1 for victim in victims if _is_held(victim, write.kind)}
            if intent.event.replace:
                continue
            if intent.event.vacancies:
                owed[write.key, intent.entry.seq, intent.entry.time] = intent.event.vacancies
            if self._paid.isdisjoint(owed) and sum(owed.values()) == -write.change:
                self._paid.update(owed)
                self._allow_for_races(write, intent)
                chosen = set(map(uid_of, victims))
                staying = [machine for uid, machine in machines.items() if uid not in chosen]
                yield from self._judge_floor(write, intent, victims, staying)
                return
        yield (
            f"lowered {write.key} by {-write.change}, though no removal has that many Machines "
            "held and not yet paid for"
        )

    def _allow_for_races(self, write, intent):
        key, horizon = write.key, write.testimony.ago(tolerances.RACE)
        self._stirred[key] = now()
        self._slots_closed[key] += [horizon] * intent.event.vacancies

    def _judge_floor(self, write, intent, victims, staying):
        history, after = self._history, replicas_of(write.after)
        horizon = write.testimony.ago(tolerances.RACE)
        healthy = sum(history.since(key_of(each), "healthy") < horizon for each in staying)
        if after < healthy:
            yield f"lowered {write.key} to {after}, below the {healthy} healthy Machines that stay"
        never_served = any(not dig(victim, "status.nodeRef") for victim in victims)
        if history.is_rolling(write.before) and (intent.event.vacancies or never_served):
            slack = _max_unavailable(write.before, after)
            if max(after - slack, 0) < healthy:
                yield f"lowered {write.key} to {after}, so its rollout may take a healthy Machine"

    def judge_others(self, write):
        """Cluster API or a provider may delete a Machine for any reason but a decrement of ours."""
        history, before, after = self._history, write.before, write.after
        if before is None or before["kind"] not in ("Machine", *GROUP_KINDS):
            return
        group = history.group_of(before)
        if group is None or not history.is_ours(group):
            return
        key = key_of(group)
        self._forget_spent_decrements(group)
        if before["kind"] != "Machine":
            lowered = replicas_of(before) - replicas_of(after or before)
            if key_of(before) != key and write.client == "capi-controller-manager":
                # It passes decrements on, and that excuses nothing. But on its own it also closes
                # an old set's slots by a count of Machines that may be behind.
                seem_empty = replicas_of(before) - self._surely_counted(before, group)
                lowered = min(lowered, seem_empty) if history.is_outdated(before) else 0
            if lowered > 0:
                self._others_took[key] += lowered
                self._stirred[key] = now()
        elif self._is_surplus_deletion(write, group):
            if self._others_took[key] > 0:
                self._others_took[key] -= 1
            elif self._goes_for_a_slot(before, self._slots_closed[key]):
                self._slots_closed[key].pop(0)
            elif key in self._ever_lowered:
                yield f"{key_of(before)} was deleted to shrink {key}, and nobody had chosen it"

    def _forget_spent_decrements(self, group):
        key, history = key_of(group), self._history
        if not self._others_took[key] and not self._slots_closed[key]:
            return
        is_at_rest = len(history.machines_of(group)) <= replicas_of(group)
        if not is_at_rest or history.is_split(group) or history.paused_since(group) <= now():
            self._stirred[key] = now()
        elif now() - self._stirred[key] > SETTLING_SECONDS:
            self._others_took[key], self._slots_closed[key] = 0, []

    def _is_surplus_deletion(self, write, group):
        history, machine = self._history, write.before
        if write.verb != "delete" or write.client not in ("capi-controller-manager", "provider"):
            return False
        owner = history.owner_of(machine)
        if is_deleting(machine) or is_deleting(owner) or is_false(machine, "OwnerRemediated"):
            return False
        if self._provider_saw_a_mark(machine) or uid_of(machine) in self._paid:
            return False
        if history.is_rolling(group):
            # Its old Machines go in any case. Of the new, the floor protects the healthy ones.
            return not history.is_outdated(owner) and is_healthy(machine)
        return True

    def _surely_counted(self, machine_set, group):
        history = self._history
        horizon = now() - tolerances.RACE - max(history.cluster_api_lags, default=0)
        own = (m for m in history.machines_of(group) if history.owner_of(m) is machine_set)
        born = (history.since(key_of(each), "exists") for each in own)
        return dig(machine_set, "status.replicas", 0) - sum(moment > horizon for moment in born)

    def _goes_for_a_slot(self, machine, slots):
        marked_at = self._history.since(key_of(machine), "marked")
        return slots and (not dig(machine, "status.nodeRef") or slots[0] <= marked_at <= now())

    def _provider_saw_a_mark(self, machine):
        """It then deletes the Machine whatever the replicas are."""
        instance = self._history.get(key_of(machine).replace("Machine/", "SimulatedMachine/", 1))
        return instance is not None and names.DELETE_MACHINE in annotations_of(instance)


def _is_held(machine, kind):
    notes = annotations_of(machine)
    if kind == "MachinePool" and names.DELETE_MACHINE not in notes:
        return False
    return is_deleting(machine) and all(hook in notes for hook in HOOKS)


def _max_unavailable(group, replicas):
    limits = dig(group, "spec.rollout.strategy.rollingUpdate", {})
    surge = count_or_percent(limits.get("maxSurge", 1), replicas, round_up=True)
    unavailable = count_or_percent(limits.get("maxUnavailable", 0), replicas, round_up=False)
    return unavailable or int(not surge)
