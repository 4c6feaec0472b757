"""Invariant 9: once faults stop, pods that can run do run, and idle nodes go."""

from controller.simulation.documents import (
    annotations_of,
    dig,
    is_deleting,
    is_false,
    is_true,
    labels_of,
    name_of,
)
from controller.simulation.names import GROUP, HONOURS_MARKS
from controller.simulation.selectors import selects
from tests.seeded.checker.capacity import (
    GPU,
    Room,
    infrastructure_of,
    is_daemon,
    is_pending,
    keeps_spread,
    new_room,
    repels,
    requests,
)
from tests.seeded.checker.consent import DO_NOT_DISRUPT, is_on
from tests.seeded.checker.effects import traces_on
from tests.seeded.checker.history import GROUP_KINDS, bounds_of, is_healthy, key_of, replicas_of

SCHEDULE = "capstan.cluster.x-k8s.io/schedule"
PINNED = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def unrest(history, settings, bad_groups, forbidden=()):
    """What is still to be done. Nothing is asked of the bad groups, and they excuse nothing.

    Our traces can stay only on the `forbidden` objects, which we may not patch.
    """
    groups = [g for g in history.groups() if bounds_of(g) and name_of(g) not in bad_groups]
    yield from _unsettled(history, groups, forbidden)
    yield from _waiting_pods(history, groups, settings)
    if settings.scale_down_enabled:
        yield from _idle_nodes(history, groups, settings)


def unfilled(history, settings, bad_groups, forbidden=()):
    """The buffers that lack room, though nothing keeps a group from growing for them."""
    limited = {"a"} if history.all("CapacityQuota") else set()
    groups = [g for g in history.groups() if bounds_of(g) and name_of(g) not in bad_groups]
    groups = [g for g in groups if name_of(g) not in limited and SCHEDULE not in annotations_of(g)]
    rooms = [Room.of(history, node, _residents(history, node)) for node in history.all("Node")]
    for buffer in history.all("CapacityBuffer"):
        pod = history.get(f"PodTemplate/default/{name_of(buffer)}")["template"]
        held = sum(room.left["cpu"] // requests(pod)["cpu"] for room in rooms if room.takes(pod))
        growing = (room for room in _new_rooms(history, groups, settings) if room.takes(pod))
        if held < buffer["spec"]["replicas"] and (room := next(growing, None)):
            yield f"{key_of(buffer)} has room for {held} pods, and more would fit on {room.name}"


def _unsettled(history, groups, forbidden):
    for group in groups:
        machines = history.machines_of(group)
        nodes = [n for n in history.all("Node") if annotations_of(n).get(GROUP) == name_of(group)]
        healthy = sum(is_healthy(each) or _awaits_its_user(history, each) for each in machines)
        if not dig(infrastructure_of(history, group), "spec.hasMachines", True):
            machines, healthy = nodes, sum(is_true(node, "Ready") for node in nodes)
        if not len(machines) == healthy == replicas_of(group) or history.is_rolling(group):
            yield (
                f"{key_of(group)} has {replicas_of(group)} replicas, {len(machines)} Machines "
                f"and {healthy} healthy ones"
            )
        yield from (f"{key_of(node)} has {traces_on(node)}" for node in nodes if traces_on(node))
    for kind in ("Machine", *GROUP_KINDS):
        for found in history.all(kind):
            if traces_on(found) and not is_deleting(found) and name_of(found) not in forbidden:
                yield f"{key_of(found)} has {traces_on(found)}"


def _awaits_its_user(history, machine):
    """Cluster API remediates no Machine of an old set, and with OnDelete it replaces none."""
    return is_false(machine, "OwnerRemediated") and history.is_outdated(history.owner_of(machine))


def _new_rooms(history, groups, settings):
    on_the_way = sum(max(replicas_of(g), len(history.machines_of(g))) for g in history.groups())
    # A Node can outlast its Machine, if that was deleted before Cluster API had seen the Node.
    if 0 < settings.max_nodes_total <= max(on_the_way, len(history.all("Node"))):
        return []
    rooms = (new_room(history, g) for g in groups if replicas_of(g) < bounds_of(g)[1])
    return [*filter(None, rooms)]


def _waiting_pods(history, groups, settings):
    rooms = _new_rooms(history, groups, settings)
    for pod in history.all("Pod"):
        if is_pending(pod) and not is_daemon(pod):
            for room in rooms:
                if room.takes(pod) and keeps_spread(pod, room):
                    yield f"{key_of(pod)} is pending, and would fit on {room.name}"


def _idle_nodes(history, groups, settings):
    """Those that are empty, or so little used that one other node has room for all their pods."""
    machines = [machine for group in groups for machine in history.machines_of(group)]
    nodes = [node for node in map(history.node_of, machines) if node]
    for group in (group for group in groups if _may_shrink(history, group, settings)):
        for node in filter(None, map(history.node_of, history.machines_of(group))):
            movers = [pod for pod in _residents(history, node) if not is_daemon(pod)]
            if not may_be_unneeded(history, node, settings) or _is_budgeted(history, movers):
                continue
            if _is_spared(group, node, movers, settings):
                continue
            others = (other for other in nodes if other is not node)
            if not movers or any(_takes_all(history, other, movers) for other in others):
                yield f"{key_of(node)} is idle"


def _is_spared(group, node, movers, settings):
    """It or a pod asks not to be disrupted, or its drain would exceed a whole hour's evictions."""
    asks = any(annotations_of(each).get(DO_NOT_DISRUPT) == "true" for each in (node, *movers))
    return (asks and is_on(group, settings)) or 0 < settings.max_evictions_per_hour < len(movers)


def may_be_unneeded(history, node, settings):
    """It is unready or not above the threshold, and no pod pins it."""
    residents = _residents(history, node)
    whole, left = Room.of(history, node, ()).left, Room.of(history, node, residents).left
    resource, threshold = "cpu", settings.scale_down_utilization_threshold
    if whole[GPU]:
        resource, threshold = GPU, settings.scale_down_gpu_utilization_threshold
    is_underused = whole[resource] - left[resource] <= threshold * whole[resource]
    is_pinned = any(annotations_of(pod).get(PINNED) == "false" for pod in residents)
    return (is_underused or not is_true(node, "Ready")) and not is_pinned


def _may_shrink(history, group, settings):
    held = history.is_split(group) and not settings.scale_down_during_rollout
    only_grows = group["kind"] == "MachinePool" and HONOURS_MARKS not in annotations_of(group)
    return replicas_of(group) > bounds_of(group)[0] and not (held or only_grows)


def _residents(history, node):
    return [pod for pod in history.all("Pod") if dig(pod, "spec.nodeName") == name_of(node)]


def _is_budgeted(history, movers):
    """A budget does not allow all of these to be disrupted."""
    return any(
        sum(selects(budget["spec"]["selector"], labels_of(pod)) for pod in movers)
        > dig(budget, "status.disruptionsAllowed", 0)
        for budget in history.all("PodDisruptionBudget")
    )


def _takes_all(history, node, movers):
    """A pod with a spread may stay in its own domain, which leaves the skew as it is."""
    residents = _residents(history, node)
    for pod in movers:
        source = history.get(f"Node/{pod['spec']['nodeName']}")
        keys = [rule["topologyKey"] for rule in dig(pod, "spec.topologySpreadConstraints", ())]
        if (
            not Room.of(history, node, residents).takes(pod)
            or any(repels(pod, each) for each in residents)
            or any(labels_of(node).get(key) != labels_of(source).get(key) for key in keys)
            or (keys and not keeps_spread(pod, Room.of(history, node, ())))
        ):
            return False
        residents.append(pod)
    return True
