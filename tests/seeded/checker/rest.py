"""Invariant 9: once faults stop, pods that can run do run, and idle nodes go."""

from controller.simulation.documents import (
    annotations_of,
    dig,
    is_deleting,
    is_false,
    labels_of,
    name_of,
)
from tests.seeded.checker.capacity import Room, cpu_of, is_daemon, is_pending, new_room, repels
from tests.seeded.checker.effects import traces_on
from tests.seeded.checker.history import GROUP_KINDS, bounds_of, is_healthy, key_of, replicas_of

PINNED = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def unrest(history, settings, bad_groups):
    """What is still to be done. Nothing is asked of the bad groups, and they excuse nothing."""
    groups = [g for g in history.groups() if bounds_of(g) and name_of(g) not in bad_groups]
    yield from _unsettled(history, groups, bad_groups)
    yield from _waiting_pods(history, groups, settings)
    if settings.scale_down_enabled:
        yield from _idle_nodes(history, groups, settings)


def _unsettled(history, groups, bad_groups):
    for group in groups:
        machines = history.machines_of(group)
        nodes = filter(None, map(history.node_of, machines))
        healthy = sum(is_healthy(each) or _awaits_its_user(history, each) for each in machines)
        if not len(machines) == healthy == replicas_of(group) or history.is_rolling(group):
            yield (
                f"{key_of(group)} has {replicas_of(group)} replicas, {len(machines)} Machines "
                f"and {healthy} healthy ones"
            )
        yield from (f"{key_of(node)} has {traces_on(node)}" for node in nodes if traces_on(node))
    for kind in ("Machine", *GROUP_KINDS):
        for found in history.all(kind):
            if traces_on(found) and not is_deleting(found) and name_of(found) not in bad_groups:
                yield f"{key_of(found)} has {traces_on(found)}"


def _awaits_its_user(history, machine):
    """Cluster API remediates no Machine of an old set, and with OnDelete it replaces none."""
    return is_false(machine, "OwnerRemediated") and history.is_outdated(history.owner_of(machine))


def _waiting_pods(history, groups, settings):
    on_the_way = sum(max(replicas_of(g), len(history.machines_of(g))) for g in history.groups())
    if 0 < settings.max_nodes_total <= on_the_way:
        return
    rooms = [new_room(history, g) for g in groups if replicas_of(g) < bounds_of(g)[1]]
    for pod in history.all("Pod"):
        if is_pending(pod) and not is_daemon(pod):
            for room in (room for room in rooms if room and room.takes(pod)):
                yield f"{key_of(pod)} is pending, and would fit on {room.name}"


def _idle_nodes(history, groups, settings):
    """Those that are empty, or so little used that one other node has room for all their pods."""
    residents = {name_of(node): [] for node in history.all("Node")}
    for pod in history.all("Pod"):
        residents.get(dig(pod, "spec.nodeName"), []).append(pod)
    machines = [machine for group in groups for machine in history.machines_of(group)]
    nodes = [node for node in map(history.node_of, machines) if node]
    for group in (group for group in groups if _may_shrink(history, group, settings)):
        for node in filter(None, map(history.node_of, history.machines_of(group))):
            on_it = residents[name_of(node)]
            movers = [pod for pod in on_it if not is_daemon(pod)]
            used = sum(map(cpu_of, on_it)) / _room(node, []).millicores
            if used >= settings.scale_down_utilization_threshold or any(map(_is_pinned, movers)):
                continue
            others = ((other, residents[name_of(other)]) for other in nodes if other is not node)
            if not movers or any(_takes_all(*other, movers) for other in others):
                yield f"{key_of(node)} is idle"


def _may_shrink(history, group, settings):
    held = history.is_split(group) and not settings.scale_down_during_rollout
    return replicas_of(group) > bounds_of(group)[0] and not held


def _is_pinned(pod):
    return annotations_of(pod).get(PINNED) == "false"


def _room(node, residents):
    return Room.of(name_of(node), labels_of(node), node["status"]["allocatable"], residents)


def _takes_all(node, residents, movers):
    residents = list(residents)
    for pod in movers:
        if not _room(node, residents).takes(pod) or any(repels(pod, each) for each in residents):
            return False
        residents.append(pod)
    return True
