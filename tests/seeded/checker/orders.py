"""The nodes that are on their way: each replica that has not become a usable node, and its age."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from controller.simulation import names
from controller.simulation.documents import (
    annotations_of,
    dig,
    is_deleting,
    is_true,
    labels_of,
    name_of,
)
from controller.simulation.provider import BootFault
from tests.seeded.checker.capacity import is_daemon
from tests.seeded.checker.history import GROUP_KINDS, bounds_of, key_of, now, replicas_of


@dataclass(frozen=True)
class Order:
    time: float
    client: str


class Orders:
    def __init__(self, history):
        self._history = history
        self._orders = defaultdict(list)
        self._decided = {}
        self._served = set()
        """The names of the nodes that have been usable, which are those of their instances."""
        self._failed = set()
        """The names of the instances that have ever lacked stock, or reported a failure."""
        self.changed_at = defaultdict(lambda: -math.inf)
        """By group: when someone else last did what may cost it a node on its way."""

    def decided(self, group):
        """The time of a node that we order runs from our decision."""
        self._decided[group] = now()

    def record(self, write, is_ours):
        history, document = self._history, write.after or write.before
        kind = document["kind"]
        if kind == "Node":
            if name_of(document) not in self._served and self.has_started(document):
                self._served.add(name_of(document))
                for group in history.groups():
                    self._count(group, write.client, is_ours=False)
        elif kind == "SimulatedMachine":
            is_refused = dig(document, "spec.fault") == BootFault.OUT_OF_STOCK
            if is_refused or dig(document, "status.failureMessage"):
                self._failed.add(name_of(document))
        elif kind in ("Cluster", "DaemonSet") or kind.startswith("SimulatedMachineT"):
            if write.before is None or dig(write.before, "spec") != dig(write.after, "spec"):
                self.changed_at.update(dict.fromkeys(map(key_of, history.groups()), now()))
        elif kind in ("Machine", *GROUP_KINDS) and (group := history.group_of(document)):
            is_edit = document is group and _terms(write.before) != _terms(write.after)
            if write.after is None or (is_edit and not is_ours):
                self.changed_at[key_of(group)] = now()
            self._count(group, write.client, is_ours=is_ours and document is group)

    def has_started(self, node):
        instance = next((i for i in self._instances() if name_of(i) == name_of(node)), None)
        late = dig(instance, "spec.node.lateResources", {})
        return is_true(node, "Ready") and late.keys() <= node["status"]["allocatable"].keys()

    def _instances(self):
        return self._history.all("SimulatedMachine")

    def _members(self, group):
        """By the name of its instance: each Machine, or the instance where a pool has none."""
        members = {}
        if group["kind"] == "MachinePool":
            own = (
                i for i in self._instances() if labels_of(i).get(names.CLOUD_POOL) == name_of(group)
            )
            members = {name_of(instance): instance for instance in own}
        machines = self._history.machines_of(group)
        return members | {dig(each, "spec.infrastructureRef.name"): each for each in machines}

    def _count(self, group, client, *, is_ours):
        key = key_of(group)
        orders = self._orders[key]
        wanted = max(replicas_of(group) - len(self._members(group).keys() & self._served), 0)
        # Which order a node fills is unknown. The oldest ones are left, since they count least.
        orders[wanted:] = []
        order = Order(self._decided.get(key, now()), client) if is_ours else Order(now(), "")
        orders += [order] * (min(wanted, 1000) - len(orders))

    def sure_to_come(self, group, given_up):
        """Its orders, but for the `given_up` that we are taking back and those that went wrong."""
        history = self._history
        members = self._members(group)
        starting = {name: each for name, each in members.items() if name not in self._served}
        sound = [each for name, each in starting.items() if self._is_sound(name, each)]
        orders = self._orders[key_of(group)]
        count = len(orders) - (len(starting) - len(sound)) - given_up
        is_halted = dig(group, "spec.paused") and history.is_split(group)
        if is_halted or history.paused_since(group) < math.inf:
            count = min(count, len(sound))
        # A surge Machine can be older than the slot that it comes to fill.
        births = sorted(history.since(key_of(each), "exists") for each in sound)
        return [
            replace(order, time=birth, client="") if birth < order.time else order
            for order, birth in zip(
                orders[: max(count, 0)], births + [math.inf] * count, strict=False
            )
        ]

    def _is_sound(self, name, member):
        history = self._history
        instance = history.get(f"SimulatedMachine/{member['metadata']['namespace']}/{name}")
        is_lost = dig(instance, "spec.reclaimed") or f"Node/{name}" in history.departed
        is_in_use = any(
            dig(pod, "spec.nodeName") == name and not is_daemon(pod) for pod in history.all("Pod")
        )
        if is_deleting(member) or name in self._failed or is_lost or is_in_use:
            return False
        # No declaration says that a node of an earlier revision will get the GPUs that it lacks.
        is_late = history.get(f"Node/{name}") and dig(instance, "spec.node.lateResources")
        owner = history.owner_of(member)
        return not (is_late and owner and history.is_outdated(owner))


def _terms(group):
    return group and (group["spec"], annotations_of(group).get(names.PAUSED), bounds_of(group))
