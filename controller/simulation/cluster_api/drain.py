"""One round of draining a Node. It knows nothing of safe-to-evict, bare pods or local storage."""

from dataclasses import dataclass

from msgspec.json import decode

from controller.kube.api import Json, NotFound, Query, Ref, Refused
from controller.kube.resources import NAMESPACES, PODS
from controller.simulation import names
from controller.simulation.cluster_api.context import ControllerContext
from controller.simulation.documents import (
    annotations_of,
    dig,
    is_deleting,
    is_finished,
    key_of,
    labels_of,
    name_of,
    owner_keys,
    ready_status,
    ref_of,
    seconds_since,
)
from controller.simulation.selectors import selects

_BEHAVIOR_OF_LABEL = {"skip": "Skip", "wait-completed": "WaitCompleted"}
_JUST_NOW_SECONDS = 3


@dataclass(frozen=True, slots=True)
class DrainProgress:
    description: str
    just_evicted: bool


async def drain(context: ControllerContext, machine: Json, node: Json) -> DrainProgress | None:
    await context.nodes.patch(node, {"spec": {"unschedulable": True}})
    is_unreachable = ready_status(node) == "Unknown"
    query = Query(PODS, field_selector=f"spec.nodeName={name_of(node)}")
    rules = _rules_for(context, machine)
    pods = []
    for pod in decode(await context.workload.list(query))["items"] or ():
        drain_spec = await _drain_behavior(context, pod, rules)
        behavior, order = drain_spec["behavior"], drain_spec.get("order", 0)
        has_left = is_deleting(pod) and is_unreachable
        has_completed = behavior == "WaitCompleted" and is_finished(pod)
        if not (behavior == "Skip" or has_left or has_completed):
            pods.append((order, behavior, pod))
    if not pods:
        return None
    first = min(order for order, _, _ in pods)
    lines, just_evicted = [], False
    for _, behavior, pod in (entry for entry in pods if entry[0] == first):
        state = "deletionTimestamp set, but still not removed from the Node"
        if behavior == "WaitCompleted":
            state = "waiting for completion"
        elif is_deleting(pod):
            just_evicted |= _terminating_seconds(context, pod) < _JUST_NOW_SECONDS
        else:
            error_message = await _evict(context, pod, 1 if is_unreachable else None)
            just_evicted |= not error_message
            state = error_message or state
        lines.append(f"* Pod {'/'.join(key_of(pod))}: {state}")
    return DrainProgress("\n".join(lines), just_evicted)


def _terminating_seconds(context: ControllerContext, pod: Json) -> float:
    overdue = seconds_since(pod["metadata"]["deletionTimestamp"], context.clock.now())
    return abs(overdue + int(pod["metadata"]["deletionGracePeriodSeconds"]))


async def _evict(context: ControllerContext, pod: Json, grace_seconds: int | None) -> str:
    """Why the pod could not be evicted, if so."""
    try:
        await context.workload.evict(ref_of(PODS, pod), grace_seconds=grace_seconds)
    except NotFound:
        pass
    except Refused as error:
        return error.message
    return ""


def _rules_for(context: ControllerContext, machine: Json) -> list[Json]:
    cluster = context.cluster_of(machine)
    cluster_labels = labels_of(cluster) if cluster else {}
    return [
        rule
        for (namespace, _), rule in sorted(context.drain_rules.objects.items())
        if namespace == key_of(machine)[0]
        and any(
            selects(entry.get("selector", {}), labels_of(machine))
            and selects(entry.get("clusterSelector", {}), cluster_labels)
            for entry in rule["spec"].get("machines") or [{}]
        )
    ]


async def _drain_behavior(context: ControllerContext, pod: Json, rules: list[Json]) -> Json:
    is_daemon = owner_keys(pod, "DaemonSet") and not is_finished(pod)
    if is_daemon or "kubernetes.io/config.mirror" in annotations_of(pod):
        return {"behavior": "Skip"}
    if behavior := _BEHAVIOR_OF_LABEL.get(labels_of(pod).get(names.DRAIN, "").lower()):
        return {"behavior": behavior}
    for rule in rules:
        for entry in rule["spec"].get("pods") or [{}]:
            is_selected = selects(entry.get("selector", {}), labels_of(pod))
            if is_selected and await _is_in(context, pod, entry.get("namespaceSelector")):
                return dict(rule["spec"]["drain"])
    return {"behavior": "Drain"}


async def _is_in(context: ControllerContext, pod: Json, namespace_selector: Json | None) -> bool:
    if not namespace_selector:
        return True
    namespace = await context.workload.get(Ref(NAMESPACES, None, dig(pod, "metadata.namespace")))
    return selects(namespace_selector, labels_of(namespace))
