"""What to do when a pod fits by our rules and the scheduler goes on refusing it.

The scheduler may apply a rule that we do not know. One new node is bought to find out; if the pod
stays pending, no further node is.
"""

from collections.abc import Hashable
from datetime import timedelta

from controller.model.change import CapacityChange
from controller.model.facts.pods import Pod
from controller.model.reasons.scale_up import FitsExistingNode, ProbeSpent, SchedulerDisagrees
from controller.planning.scale_up.answers import PodAnswers
from controller.planning.scale_up.binpacking import Placements
from controller.planning.scale_up.planner import ScaleUpPlanner
from controller.planning.scale_up.supply import Supply
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.scheduling.sandbox import Sandbox

BINDING_TIME = timedelta(seconds=30)
PATIENCE = timedelta(minutes=6)
"""The scheduler retries every unschedulable pod at least once in five minutes."""
MOST_SPENT_PROBES = 3
"""Then the next waits until their nodes are gone, since every pod has been refused there too."""


Disputed = list[tuple[Pod, str]]
"""Pods that are alike, each with the node on which it seems to fit."""


def answer_fitting_pods(
    snapshot: ClusterSnapshot, supply: Supply, placed: Placements, answers: PodAnswers
) -> list[Disputed]:
    """Answers the pods that fit on free nodes. Returns those that are due a probe.

    That is one pod of each kind, or all of them once a probe has helped their workload.
    """
    growth, view = snapshot.ledger.growth, snapshot.view
    upcoming = {node.promise: node for node in supply.promised.values()}
    helped = {pod.shape for key in growth.misjudged if (pod := view.pods.get(key)) and pod.node}
    probes = _fair_probes(snapshot, supply, placed)
    due: dict[Hashable, Disputed] = {}
    for name, pods in placed.items():
        for pod in pods:
            message, promise = pod.unschedulable or "", probes.get(pod.shape)
            if promise is None and _is_about_to_bind(snapshot, pod):
                continue
            if promise is None:
                answers.decline([pod], FitsExistingNode(name, message))
                kind = supply.sandbox.equivalence_key(pod)
                if (kind not in due or pod.shape in helped) and _has_waited(snapshot, supply, pod):
                    due.setdefault(kind, []).append((pod, name))
            elif promise in upcoming:
                answers.cover([pod], upcoming[promise])
            else:
                answers.decline([pod], ProbeSpent(promise, message))
    standing = {*upcoming, *_delivered(snapshot)} if probes else set()
    is_spent = len(probes) >= MOST_SPENT_PROBES and not standing.isdisjoint(probes.values())
    return [] if is_spent else [*due.values()]


def probe(snapshot: ClusterSnapshot, supply: Supply, due: list[Disputed]) -> CapacityChange | None:
    """Buys for the first of these pods that some group can take."""
    if not due:
        return None
    planner = ScaleUpPlanner(snapshot, supply)
    for disputed in due:
        start, pods = supply.sandbox.mark(), [pod for pod, _ in disputed]
        for pod in pods:
            supply.sandbox.unplace(pod)
        planner.add_nodes([pods])
        if planner.order.nodes:
            pod, node = disputed[0]
            return planner.order.change(SchedulerDisagrees(node, pod.unschedulable or ""))
        supply.sandbox.rollback(start)
    return None


def _delivered(snapshot: ClusterSnapshot) -> dict[int, str]:
    """By promise: each group's newest node, while it is there."""
    deliveries = (record.last_delivery for record in snapshot.ledger.growth.groups.values())
    return {
        each.promise: each.node for each in deliveries if each and each.node in snapshot.view.nodes
    }


def _fair_probes(snapshot: ClusterSnapshot, supply: Supply, placed: Placements) -> dict[str, int]:
    """By shape. A probe whose node other pods have filled has shown nothing."""
    growth = snapshot.ledger.growth
    probed = {
        pod.shape: pod for pods in placed.values() for pod in pods if pod.shape in growth.probes
    }
    if not probed:
        return {}
    nodes, sandbox = _delivered(snapshot), Sandbox(supply.sandbox.view)
    return {
        shape: growth.probes[shape]
        for shape, pod in probed.items()
        if not (node := nodes.get(growth.probes[shape])) or sandbox.with_room(pod, [node])
    }


def _is_about_to_bind(snapshot: ClusterSnapshot, pod: Pod) -> bool:
    """That a pod fits on the node which has just arrived for it is not news."""
    growth = snapshot.ledger.growth
    answer = growth.answers.get(pod.key)
    if not answer or not answer.is_covered or not growth.last_arrival:
        return False
    return not snapshot.clock.has_passed(growth.last_arrival + BINDING_TIME)


def _has_waited(snapshot: ClusterSnapshot, supply: Supply, pod: Pod) -> bool:
    answer = snapshot.ledger.growth.answers.get(pod.key)
    if pod.unschedulable is None or not answer or answer.gist != (FitsExistingNode.__name__,):
        return False
    due = answer.since + PATIENCE
    if not snapshot.clock.has_passed(due):
        return False
    if snapshot.clock.has_passed(due + snapshot.settings.max_node_provision_time):
        # A drain can be stuck, and a promise held, for ever.
        return True
    if supply.sandbox.is_relational(pod) and (supply.promised or supply.leaving):
        # The scheduler sees other spread domains than we do until those nodes have come or gone.
        return False
    # A node that is coming anyway serves as the probe.
    return all(supply.sandbox.local_blocker(pod, name) for name in supply.promised)
