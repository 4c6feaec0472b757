"""What to do when a pod fits by our rules and the scheduler goes on refusing it.

The scheduler may apply a rule that we do not know. One new node is bought to find out; if the pod
stays pending, no further node is.
"""

from datetime import timedelta

from controller.model.facts.pods import Pod
from controller.model.reasons.demand import FitsExistingNode, ProbeSpent
from controller.planning.census import Census
from controller.planning.scale_up.packing import Placements
from controller.planning.scale_up.verdicts import Verdicts
from controller.planning.supply import Supply

BINDING_TIME = timedelta(seconds=30)
PATIENCE = timedelta(minutes=6)
"""The scheduler retries every unschedulable pod at least once in five minutes."""
MOST_SPENT_PROBES = 3
"""A rule that we do not know would otherwise cost a node for every workload."""


def judge_fitting(
    census: Census, supply: Supply, placed: Placements, verdicts: Verdicts
) -> list[tuple[Pod, str]]:
    """Gives verdicts on the pods that fit on free nodes. Returns those due a probe, one a shape."""
    growth = census.state.ledger.growth
    arrivals = {arrival.promise: arrival for arrival in supply.promised.values()}
    due: dict[str, tuple[Pod, str]] = {}
    for name, pods in placed.items():
        for pod in pods:
            message = pod.unschedulable or ""
            probe = growth.probes.get(pod.shape)
            if probe is None and _is_about_to_bind(census, pod):
                continue
            if probe is None:
                verdicts.decline([pod], FitsExistingNode(name, message))
                if pod.shape not in due and _has_waited(census, supply, pod):
                    due[pod.shape] = pod, name
            elif probe in arrivals:
                verdicts.cover([pod], arrivals[probe])
            else:
                verdicts.decline([pod], ProbeSpent(probe, message))
    pending_shapes = {pod.shape for pods in placed.values() for pod in pods}
    return [*due.values()] if len(pending_shapes & growth.probes.keys()) < MOST_SPENT_PROBES else []


def _is_about_to_bind(census: Census, pod: Pod) -> bool:
    """That a pod fits on the node which has just arrived for it is not news."""
    growth = census.state.ledger.growth
    verdict = growth.verdicts.get(pod.key)
    if not verdict or not verdict.is_covered or not growth.last_arrival:
        return False
    return not census.agenda.has_passed(growth.last_arrival + BINDING_TIME)


def _has_waited(census: Census, supply: Supply, pod: Pod) -> bool:
    verdict = census.state.ledger.growth.verdicts.get(pod.key)
    if pod.unschedulable is None or not verdict or verdict.gist != (FitsExistingNode.__name__,):
        return False
    if not census.agenda.has_passed(verdict.since + PATIENCE):
        return False
    if supply.sandbox.is_relational(pod) and (supply.promised or supply.leaving):
        # The scheduler sees other spread domains than we do until those nodes have come or gone.
        return False
    # A node that is coming anyway serves as the probe.
    return all(supply.sandbox.own_misfit(pod, name) for name in supply.promised)
