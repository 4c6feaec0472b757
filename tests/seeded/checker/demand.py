"""Invariant 2: demand is met once.

The checker packs nothing. A pod needs a new node only if other pending pods could have filled
every free and promised node that would take it. When there are too few of them for that, in any
order and whichever of the last moments the view showed, the node was bought for nothing.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from controller.model.events.removal import RemovalDecided
from controller.model.reasons.demand import NoRoomForPods
from controller.simulation import names
from controller.simulation.documents import annotations_of, dig, is_deleting, is_true, labels_of
from tests.seeded.checker import tolerances
from tests.seeded.checker.capacity import (
    Room,
    cpu_of,
    infrastructure_of,
    is_pending,
    is_plain,
    memory,
    new_room,
    node_design_of,
    repels,
    requests,
)
from tests.seeded.checker.history import GROUP_KINDS, bounds_of, key_of, now, replicas_of, uid_of


@dataclass(frozen=True)
class Order:
    """One replica that has not become a usable node yet."""

    time: float
    client: str


class Demand:
    def __init__(self, history, clock):
        self._history = history
        self._clock = clock
        self._orders = defaultdict(list)
        self._served = set()
        """The UIDs of the Machines that have been usable."""
        self._disturbed = {}
        """By group or Node: when something last happened that makes its capacity doubtful."""
        self._recent = {}
        """By UID: the pods that stopped pending, and when."""
        self._garbled_at = -math.inf
        self.checked = 0
        """The scale-ups that were made while some node could have taken one of their pods."""

    def record(self, write, is_ours):
        document = write.after or write.before
        kind = document["kind"]
        if _is_garbled(write.before):
            self._garbled_at = now()
        if kind == "Pod" and write.before and is_pending(write.before):
            self._recent[uid_of(document)] = now(), write.before
        elif kind == "Node":
            self._node_changed(write, document)
        elif kind in ("Cluster", "DaemonSet") or kind.startswith("SimulatedMachineT"):
            if write.before is None or dig(write.before, "spec") != dig(write.after, "spec"):
                self._disturbed.update(dict.fromkeys(map(key_of, self._history.groups()), now()))
        elif kind in ("Machine", *GROUP_KINDS) and (group := self._history.group_of(document)):
            if kind == "Machine":
                self._machine_changed(document)
            self._count_orders(group, write, is_ours)

    def _node_changed(self, write, node):
        def essence(it):
            return it and (it["spec"], labels_of(it), it["status"])

        if essence(write.before) != essence(write.after):
            self._disturbed[key_of(node)] = now()

    def _machine_changed(self, machine):
        if is_true(machine, "Available"):
            self._served.add(uid_of(machine))

    def _count_orders(self, group, write, is_ours):
        key, machines = key_of(group), self._history.machines_of(group)
        usable = sum(uid_of(each) in self._served for each in machines)
        orders, wanted = self._orders[key], max(replicas_of(group) - usable, 0)
        is_edit = key_of(write.after or write.before) == key and not is_ours
        is_news = is_edit and _terms(write.before) != _terms(write.after)
        is_news |= write.after is None or (len(orders) < wanted and not is_ours)
        if is_news or self._is_in_doubt(group, machines):
            self._disturbed[key] = now()
        # Which order a node fills is unknown. The oldest ones are left, since they count least.
        orders[wanted:] = []
        orders += [Order(now(), write.client)] * (wanted - len(orders))

    def _is_in_doubt(self, group, machines):
        history = self._history
        return (
            history.is_split(group)
            or history.paused_since(group) < math.inf
            or len(dig(group, "spec.providerIDList", ())) > len(machines)
            or any(is_deleting(each) or _has_failed(each) for each in machines)
            or any(names.UPDATE_IN_PROGRESS in annotations_of(each) for each in machines)
        )

    def objection(self, entry, testimony):
        """Why this decision to scale up is wrong, if it is."""
        if not isinstance(entry.event.motive, NoRoomForPods):
            return None
        horizon, present = testimony.horizon(), self._history.all("Pod")
        pending = {uid: pod for uid, (time, pod) in self._recent.items() if time >= horizon}
        pending |= {uid_of(pod): pod for pod in present if is_pending(pod)}
        gone = (last for time, last in self._history.departed.values() if time >= horizon)
        pods = [*present, *(each for each in gone if each["kind"] == "Pod")]
        bound = [pod for pod in pods if dig(pod, "spec.nodeName")]
        rooms = [*self._promised(entry, testimony), *self._free(bound, testimony)]
        wanted = {f"Pod/{pod.key}" for pod in entry.event.pods}
        examples = {labels_of(p).get("app"): p for p in pending.values() if key_of(p) in wanted}
        self.checked += any(room.takes(pod) for pod in examples.values() for room in rooms)
        for pod in examples.values():
            others = [each for each in pending.values() if each is not pod]
            is_free = is_plain(pod) and not any(repels(each, pod) for each in pods)
            if is_free and (names := _cannot_be_full(pod, others, rooms)):
                return f"bought a node for {key_of(pod)}, which had room on one of {names}"
        return None

    def _is_steady(self, key, testimony):
        return self._disturbed.get(key, -math.inf) <= testimony.horizon()

    def _promised(self, entry, testimony):
        history, autoscaler = self._history, testimony.autoscaler
        patience = autoscaler.settings.max_node_provision_time.total_seconds()
        is_on_time = abs((entry.time - self._clock.now()).total_seconds()) < tolerances.RACE
        if self._garbled_at > testimony.horizon() or any(map(_is_garbled, history.all("Machine"))):
            return  # Such a Machine may fill any slot that looks empty.
        for group in history.groups():
            key, room = key_of(group), new_room(history, group)
            is_sure = self._is_steady(key, testimony) and not testimony.intents(RemovalDecided, key)
            if not (room and is_sure and _is_declared(history, group)):
                continue
            if self._is_in_doubt(group, history.machines_of(group)):
                continue
            for order in self._orders[key]:
                is_own = order.client == autoscaler.management.name
                was_watched = is_own and testimony.started_at <= order.time
                is_known = is_own or order.time < testimony.horizon()
                # With a clock that is off, a restart cannot tell how long a node has taken.
                is_young = now() - order.time < patience * tolerances.PROMISE_MARGIN
                if is_known and is_young and (was_watched or is_on_time):
                    yield room

    def _free(self, bound, testimony):
        history = self._history
        victims = {v.node for each in testimony.intents(RemovalDecided) for v in each.event.victims}
        for node in history.all("Node"):
            name = node["metadata"]["name"]
            machine = history.machine_on(name)
            is_open = not dig(node, "spec.unschedulable") and not any(
                taint["effect"] != "PreferNoSchedule" for taint in dig(node, "spec.taints", ())
            )
            stays = name not in victims and not (machine and is_deleting(machine))
            is_plain_node = dig(node, "status.allocatable").keys() <= {"cpu", "memory", "pods"}
            if is_open and stays and is_plain_node and self._is_steady(key_of(node), testimony):
                residents = [pod for pod in bound if pod["spec"]["nodeName"] == name]
                yield Room.of(name, labels_of(node), node["status"]["allocatable"], residents)


def _terms(group):
    return group and (group["spec"], annotations_of(group).get(names.PAUSED), bounds_of(group))


def _is_garbled(document):
    return not isinstance(dig(document, "spec.failureDomain", ""), str)


def _has_failed(machine):
    return bool(dig(machine, "status.deprecated.v1beta1.failureMessage"))


def _is_declared(history, group):
    """The controller can know what the group's next node will be, without having seen one."""
    node, notes = node_design_of(history, group), annotations_of(group)
    template = infrastructure_of(history, group)
    cpu = notes.get(f"{names.CAPACITY_PREFIX}cpu") or dig(template, "status.capacity.cpu")
    options = any("autoscaling-options" in key for key in notes)
    return bool(bounds_of(group)) and cpu == node["allocatable"]["cpu"] and not options


def _cannot_be_full(pod, others, rooms):
    """The rooms that would take the pod, if the others cannot have crowded it out of them all."""
    all_memory = sum(memory(requests(each)) for each in (pod, *others))
    rooms = [r for r in rooms if r.takes(pod) and r.memory >= all_memory and r.pods > len(others)]
    if not rooms or not others:
        return [room.name for room in rooms]
    to_fill = [room.millicores - cpu_of(pod) + 1 for room in rooms]
    largest = max(*map(cpu_of, others), 1)
    too_few = sum(math.ceil(amount / largest) for amount in to_fill) > len(others)
    too_small = sum(to_fill) > sum(map(cpu_of, others))
    return [room.name for room in rooms] if too_few or too_small else []
