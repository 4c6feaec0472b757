"""The DaemonSet controller. It leaves binding to the scheduler, so its pods can be pending."""

from contextlib import suppress

from msgspec.json import encode

from controller.kube.api import Json
from controller.kube.resources import DAEMON_SETS
from controller.model.facts.pods import Shape
from controller.observing.malformed import Malformed
from controller.observing.workload.daemon_sets import decode_daemon_set
from controller.observing.workload.nodes import decode_node
from controller.scheduling.node_rules import admits
from controller.simulation.documents import (
    Key,
    dig,
    key_of,
    labels_of,
    merge,
    name_of,
    nest,
    owned_by,
    owner_keys,
)
from controller.simulation.reconciling import Cache, Model

_TERMS = (
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
)


class DaemonSetController:
    """Reconciles node by node."""

    def __init__(self, model: Model, daemon_sets: Cache, nodes: Cache, pods: Cache) -> None:
        self._daemon_sets = daemon_sets
        self._nodes = nodes
        self._pods = pods
        self._pods_for = pods.index(_target)
        queue = model.queue(self._reconcile)
        queue.follow(nodes, part=lambda node: (labels_of(node), dig(node, "spec.taints")))
        queue.follow(daemon_sets, lambda _: nodes.objects)
        queue.follow(pods, _target, part=name_of)

    async def _reconcile(self, key: Key) -> None:
        node, pods = self._nodes.get(key), self._pods_for(key)
        if node is None:
            for pod in pods:
                if not dig(pod, "spec.nodeName"):
                    await self._pods.delete(pod)
            return
        served = {owner for pod in pods for owner in owner_keys(pod, "DaemonSet")}
        for daemon_set in [d for k, d in self._daemon_sets.objects.items() if k not in served]:
            with suppress(Malformed):
                shape = decode_daemon_set(encode(daemon_set)).shape
                if admits(shape, decode_node(encode(node))):
                    await self._pods.create(_pod(daemon_set, shape, name_of(node)))


def _target(pod: Json) -> list[Key]:
    terms = dig(pod, _TERMS, ()) if owner_keys(pod, "DaemonSet") else ()
    return [("", field["values"][0]) for term in terms for field in term.get("matchFields", ())]


def _pod(daemon_set: Json, shape: Shape, node: str) -> Json:
    metadata = {
        "generateName": f"{name_of(daemon_set)}-",
        "namespace": key_of(daemon_set)[0],
        "ownerReferences": owned_by(DAEMON_SETS, daemon_set),
    }
    template = daemon_set["spec"]["template"]
    given = dig(template, "spec.tolerations", [])
    implied = [
        {"key": toleration.key, "operator": "Exists", "effect": toleration.effect}
        for toleration in shape.tolerations
        if toleration.key.startswith("node.kubernetes.io/")
    ]
    pod = merge(template, {"metadata": metadata, "spec": {"tolerations": [*given, *implied]}})
    pinned = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return merge(pod, nest(_TERMS, [pinned]))
