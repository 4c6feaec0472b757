"""What counts as a fault. It adds up CPUs and no more: what fits is for the scheduler to show."""

from collections import Counter

from controller.simulation.documents import is_deleting, is_true, name_of


def of_purchases(island, before):
    """At rest, after a wave of pods. `before` has the nodes that there were."""
    machines = island.machines()
    bought = [node for node in machines if node not in before]
    for node in bought:
        pods = [each for each in island.workload_pods(node) if each.priority != "expendable"]
        needed = sum(each.cpu for each in pods)
        roomy = [other for other in before if _free(island, other) >= needed]
        if not pods:
            yield f"bought in vain: {node} runs nothing"
        elif roomy and all(_goes_anywhere(island, each) for each in pods):
            yield f"bought in vain: the pods of {node} had room on {roomy[0]}"
    if len(bought) == 1:
        yield from _of_parted_pairs(island, bought[0])


def _of_parted_pairs(island, node):
    """With more nodes than one to choose from, the scheduler may part them whatever we buy."""
    pods = island.workload_pods(node)
    for follower in map(island.workload_of, island.waiting()):
        if [each.name for each in pods] == [follower.near]:
            both = island.design.daemon_cpu + pods[0].cpu + follower.cpu
            if any(group.cpu >= both for group in island.groups_that_may_grow()):
                yield f"could run: {follower.name}, had a larger node been bought for its peer"


def of_trial(island, waiting):
    """`waiting` are the pods that had no node until fresh ones were added."""
    for pod in island.pods():
        if name_of(pod) in waiting and island.node_of(pod):
            yield f"could run: the scheduler put {name_of(pod)} on {island.node_of(pod)}"


def of_binding(pod, machine):
    if machine and is_deleting(machine):
        yield f"drain loops: {name_of(pod)} came to {name_of(machine)} during its drain"


def of_disruption(island, pod):
    workload = island.workload_of(pod)
    if workload.budget is not None and is_true(pod, "Ready"):
        ready = sum(is_true(each, "Ready") for each in island.pods(workload))
        if ready < workload.replicas - workload.budget:
            yield f"budget broken: {ready} pods of {workload.name} were left"


def of_shrinking(island, before, waited):
    """At rest. `waited` are the workloads of the pods that were waiting when it began."""
    machines = island.machines()
    if (bought := machines.keys() - before) and not waited:
        yield f"bought in vain: {min(bought)} makes up for a removal"
    for workload in Counter(map(island.workload_of, island.waiting())) - Counter(waited):
        yield f"stranded: a pod of {workload.name} lost its node and has no other"
    sizes = Counter(machines.values())
    for node, group in machines.items():
        if not island.workload_pods(node) and sizes[group] > group.minimum:
            yield f"idle: {node} runs nothing and stays"
    removed = len(before.keys() - machines.keys())
    if island.design.removes not in (None, removed):
        yield f"removed {removed} nodes, not {island.design.removes}"
    if island.design.buys not in (None, island.bought):
        yield f"bought {dict(island.bought)}, not {island.design.buys}"


def _free(island, node):
    used = sum(each.cpu for each in island.workload_pods(node))
    return island.machines()[node].cpu - island.design.daemon_cpu - used


def _goes_anywhere(island, workload):
    return workload.is_plain and all(each.near != workload.name for each in island.design.workloads)
