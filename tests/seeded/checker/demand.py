"""Invariant 2: demand is met once.

The checker packs nothing. A pod needs a new node only if other pending pods could have filled
every free and promised node that would take it. When there are too few of them for that, in any
order and whichever of the last moments the view showed, the node was bought for nothing.
"""

import math
from collections import Counter

from controller.model.events.removal import RemovalDecided
from controller.model.reasons.scale_up import SchedulerDisagrees
from controller.simulation import names
from controller.simulation.documents import annotations_of, dig, is_deleting, labels_of, name_of
from tests.seeded.checker import tolerances
from tests.seeded.checker.capacity import (
    DEVICES,
    Room,
    infrastructure_of,
    is_pending,
    is_plain,
    new_room,
    node_design_of,
    repels,
    requests,
)
from tests.seeded.checker.history import bounds_of, key_of, now, uid_of
from tests.seeded.checker.orders import Orders


class Demand:
    def __init__(self, history, clock, tally):
        self._history = history
        self._clock = clock
        self._tally = tally
        self.orders = Orders(history)
        self._changed_at = {}
        """By Node: when its labels, taints or capacity last changed."""
        self._recent = {}
        """By UID: the pods that stopped pending, and when."""

    def record(self, write, is_ours):
        document = write.after or write.before
        kind = document["kind"]
        if kind == "Pod" and write.before and is_pending(write.before):
            self._recent[uid_of(document)] = now(), write.before
        elif kind == "Node" and _essence(write.before) != _essence(write.after):
            self._changed_at[key_of(document)] = now()
        self.orders.record(write, is_ours)

    def objection(self, entry, testimony):
        """Why this decision to scale up is wrong, if it is."""
        history, horizon = self._history, testimony.horizon()
        self.orders.decided(entry.event.group)
        present = history.all("Pod")
        pending = {uid: pod for uid, (time, pod) in self._recent.items() if time >= horizon}
        pending |= {uid_of(pod): pod for pod in present if is_pending(pod)}
        wanted = {f"Pod/{pod.key}" for pod in entry.event.pods}
        examples = {labels_of(p).get("app"): p for p in pending.values() if key_of(p) in wanted}
        if wanted and not examples:
            return f"bought a node for {min(wanted)}, which has long stopped pending"
        if isinstance(entry.event.motive, SchedulerDisagrees):
            return None  # The pod has room by our rules, and the scheduler goes on refusing it.
        gone = (last for time, last in history.departed.values() if time >= horizon)
        pods = [*present, *(each for each in gone if each["kind"] == "Pod")]
        rooms = [room for _, room in self.promised(entry, testimony)]
        rooms += self._free(pods, testimony)
        for pod in examples.values():
            if not is_plain(history, pod) or any(repels(each, pod) for each in pods):
                continue
            others = [each for each in pending.values() if each is not pod]
            fitting = [room for room in rooms if room.takes(pod)]
            if fitting and not _may_be_crowded_out(pod, others, fitting):
                places = [room.name for room in fitting]
                return f"bought a node for {key_of(pod)}, which had room on one of {places}"
            self._tally["purchases judged against room elsewhere"] += bool(fitting)
        return None

    def promised(self, entry, testimony):
        """The group and the room of each node that the controller must know to be on its way."""
        history, autoscaler = self._history, testimony.autoscaler
        horizon = max(testimony.horizon(), testimony.leads_since)
        patience = autoscaler.settings.max_node_provision_time.total_seconds()
        is_on_time = abs((entry.time - self._clock.now()).total_seconds()) < tolerances.RACE
        for group in history.groups():
            key, room = key_of(group), new_room(history, group)
            if not room or self.orders.changed_at[key] > horizon or not _is_known(history, group):
                continue
            if f"{names.CAPACITY_PREFIX}dra-driver" not in annotations_of(group):
                room.left[DEVICES] = 0  # Nothing says that a claim can have its GPUs.
            removals = testimony.intents(RemovalDecided, key)
            given_up = sum(len(each.victims) + each.event.vacancies for each in removals)
            for order in self.orders.sure_to_come(group, given_up):
                is_own = order.client == autoscaler.management.name
                was_watched = is_own and testimony.started_at <= order.time
                is_seen = is_own or order.time < horizon
                is_young = now() - order.time < patience - tolerances.RACE
                # With a clock that is off, nothing tells how old an order is that we did not see.
                if is_seen and is_young and (was_watched or is_on_time):
                    self._tally["promises judged in a split group"] += history.is_split(group)
                    yield group, room

    def _free(self, pods, testimony):
        history = self._history
        victims = {v.node for each in testimony.intents(RemovalDecided) for v in each.event.victims}
        for node in history.all("Node"):
            name = name_of(node)
            machine = history.machine_on(name)
            stays = name not in victims and not (machine and is_deleting(machine))
            is_steady = self._changed_at[key_of(node)] <= testimony.horizon()
            if stays and is_steady and not dig(node, "spec.unschedulable"):
                yield Room.of(history, node, [p for p in pods if dig(p, "spec.nodeName") == name])


def _essence(node):
    return node and (node["spec"], labels_of(node), node["status"])


def _is_known(history, group):
    """The controller can know what the group's next node will be, without having seen one."""
    node, notes = node_design_of(history, group), annotations_of(group)
    template = infrastructure_of(history, group)
    cpu = notes.get(f"{names.CAPACITY_PREFIX}cpu") or dig(template, "status.capacity.cpu")
    has_own_patience = any(key.endswith("maxnodeprovisiontime") for key in notes)
    return bool(bounds_of(group)) and cpu == node["allocatable"]["cpu"] and not has_own_patience


def _may_be_crowded_out(pod, others, rooms):
    """Each room must lose more of some resource than the pod leaves of it."""
    own = requests(pod)
    rivals = [requests(each) for each in others if any(room.selected_by(each) for room in rooms)]
    total = sum(rivals, Counter())
    fewest_rivals = least_cpu = 0
    for room in rooms:
        to_fill = {name: room.left[name] - amount + 1 for name, amount in own.items()}
        scarce = [name for name, amount in to_fill.items() if amount <= total[name]]
        if not scarce:
            return False
        fewest_rivals += min(math.ceil(to_fill[n] / max(r[n] for r in rivals)) for n in scarce)
        least_cpu += to_fill["cpu"] if scarce == ["cpu"] else 0
    return fewest_rivals <= len(rivals) and least_cpu <= total["cpu"]
