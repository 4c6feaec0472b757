"""What follows from a Node's state: its taints, its pods' readiness, and deleting orphaned pods."""

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.documents import Key, dig, is_true, key_of, name_of, ready_status
from controller.simulation.reconciling import Cache, Model, StageTimers

_ORPHAN_SECONDS = 40


class NodeLifecycleController:
    def __init__(self, model: Model, nodes: Cache, pods: Cache) -> None:
        self._nodes = nodes
        self._pods = pods
        self._timers = StageTimers()
        pods_on = pods.index(lambda pod: [dig(pod, "spec.nodeName")])
        model.queue(self._taint).follow(nodes)
        orphans = model.queue(self._collect)
        orphans.follow(pods, part=lambda pod: dig(pod, "spec.nodeName"))
        orphans.follow(nodes, lambda node: map(key_of, pods_on(name_of(node))), part=name_of)
        unready = model.queue(self._mark_unready)
        unready.follow(nodes, lambda node: map(key_of, pods_on(name_of(node))), part=_is_ready)

    async def _mark_unready(self, key: Key) -> None:
        pod = self._pods.get(key)
        node = self._nodes.get(("", dig(pod, "spec.nodeName", "")))
        if pod and node and not _is_ready(node) and is_true(pod, "Ready"):
            conditions = [
                each | {"status": "False"} if each["type"] == "Ready" else each
                for each in pod["status"]["conditions"]
            ]
            await self._pods.patch(pod, {"status": {"conditions": conditions}})

    async def _taint(self, key: Key) -> None:
        node = self._nodes.get(key)
        if node is None:
            return
        ready = ready_status(node)
        due = {
            names.NOT_READY_TAINT: ready == "False",
            "node.kubernetes.io/unreachable": ready == "Unknown",
            "node.kubernetes.io/unschedulable": bool(dig(node, "spec.unschedulable")),
        }
        taints = [taint for taint in dig(node, "spec.taints", []) if due.get(taint["key"], True)]
        present = [taint["key"] for taint in taints]
        taints += [{"key": k, "effect": "NoSchedule"} for k in due if due[k] and k not in present]
        await self._nodes.patch(node, {"spec": {"taints": taints or None}}, if_unchanged=True)

    async def _collect(self, key: Key) -> float | None:
        pod = self._pods.get(key)
        node_name = dig(pod, "spec.nodeName")
        if pod is None or not node_name or self._nodes.get(("", node_name)):
            return None
        if left := self._timers.remaining(pod, "orphaned", _ORPHAN_SECONDS):
            return left
        await self._pods.delete(pod, grace_seconds=0)
        return None


def _is_ready(node: Json) -> bool:
    return is_true(node, "Ready")
