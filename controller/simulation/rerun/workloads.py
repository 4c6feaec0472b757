"""Stands in for every workload's controller: it keeps one pod in each open slot."""

from collections import Counter, defaultdict
from contextlib import suppress

from controller.kube.api import Json, NotFound, Ref
from controller.kube.resources import BUDGETS, JOBS, PODS, REPLICATION_CONTROLLERS, STATEFUL_SETS
from controller.model.facts.pods import Budget, Shape
from controller.model.facts.selectors import Requirement
from controller.model.names import HOSTNAME_LABEL
from controller.simulation import names
from controller.simulation.cluster import InMemoryCluster
from controller.simulation.documents import Key, dig, is_deleting, is_finished, merge
from controller.simulation.reconciling import Model
from controller.simulation.rerun.applier import Applier
from controller.simulation.rerun.demand import Slot, covers
from controller.simulation.rerun.manifests import pod_annotations, pod_template, selector_document
from controller.simulation.rerun.recording import Recording
from controller.simulation.server.storage import Write

# The simulator would run a ReplicaSet itself. Capstan treats a ReplicationController alike.
CONTROLLERS = {
    "ReplicaSet": REPLICATION_CONTROLLERS,
    "ReplicationController": REPLICATION_CONTROLLERS,
    "StatefulSet": STATEFUL_SETS,
    "Job": JOBS,
}
_ALL = ("", "")


class Workloads(Model):
    def __init__(self, world: InMemoryCluster, applier: Applier, recording: Recording) -> None:
        super().__init__()
        self._api = world.workload
        self._applier = applier
        self._recording = recording
        self._created = 0
        self._pod_of: dict[Slot, Ref | None] = {}
        """Every open slot."""
        self._slot_of: dict[Ref, Slot] = {}
        self._unbound = defaultdict[str, dict[Ref, None]](dict)
        """By shape."""
        self._emptied: list[Slot] = []
        self._budgets: dict[str, Budget] = {}
        self._covered: Counter[str] = Counter()
        """By budget, its open slots."""
        self._refills = self.queue(self._refill)
        self._budget_updates = self.queue(self._update_budget)
        world.registry.storage.subscribers.append(self._notice)

    async def open(self, slot: Slot, node: str = "") -> None:
        self._count(slot.first.shape, 1)
        await self._fill(slot, node)

    async def close(self, slot: Slot) -> None:
        if slot not in self._pod_of:
            return
        pod, waiting = self._pod_of[slot], self._unbound[slot.first.shape.key]
        if pod and waiting and pod not in waiting:
            # As a ReplicaSet does, give up a pod that waits before one that runs.
            running, pod = pod, next(reversed(waiting))
            sibling = self._slot_of[pod]
            self._pod_of[sibling], self._slot_of[running] = running, sibling
        self._retire(slot)
        if pod:
            del self._slot_of[pod]
            waiting.pop(pod, None)
            with suppress(NotFound):
                await self._api.delete(pod)

    def set_budget(self, budget: Budget) -> None:
        """`budget.allowed` of its pods may be missing at once."""
        known, self._budgets[budget.key] = self._budgets.get(budget.key), budget
        if known is None or known.selector != budget.selector:
            self._covered[budget.key] = sum(covers(budget, s.first.shape) for s in self._pod_of)
        self._budget_updates.add(("", budget.key))

    def allowance(self, key: str) -> int:
        return self._budgets[key].allowed if key in self._budgets else 0

    def drop_budget(self, key: str) -> None:
        self._budgets.pop(key, None)
        self._budget_updates.add(("", key))

    async def _update_budget(self, key: Key) -> None:
        if (budget := self._budgets.get(key[1])) is None:
            await self._applier.remove(BUDGETS, key[1])
            return
        needed = max(self._covered[budget.key] - budget.allowed, 0)
        spec = {"selector": selector_document(budget.selector), "minAvailable": needed}
        await self._applier.put(BUDGETS, budget.key, {"spec": spec})

    def _count(self, shape: Shape, change: int) -> None:
        for budget in self._budgets.values():
            if covers(budget, shape):
                self._covered[budget.key] += change
                self._budget_updates.add(("", budget.key))

    def _retire(self, slot: Slot) -> None:
        del self._pod_of[slot]
        self._count(slot.first.shape, -1)

    def _notice(self, write: Write) -> None:
        if write.ref.resource != PODS or (slot := self._slot_of.get(write.ref)) is None:
            return
        pod = write.after
        is_over = pod is None or is_deleting(pod) or is_finished(pod)
        if is_over or dig(pod, "spec.nodeName"):
            self._unbound[slot.first.shape.key].pop(write.ref, None)
        if not is_over:
            return
        del self._slot_of[write.ref]
        if (pod and is_finished(pod)) or not slot.first.shape.controller:
            self._retire(slot)
        else:
            self._pod_of[slot] = None
            self._emptied.append(slot)
            self._refills.add(_ALL)

    async def _refill(self, _: Key) -> None:
        while self._emptied:
            if (slot := self._emptied.pop()) in self._pod_of:
                await self._fill(slot, "")

    async def _fill(self, slot: Slot, node: str) -> None:
        self._created += 1
        shape = slot.first.shape
        ref = Ref(PODS, shape.namespace, f"pod-{self._created}")
        self._pod_of[slot], self._slot_of[ref] = ref, slot
        self._unbound[shape.key][ref] = None
        timings = {
            names.POD_RUN_SECONDS: slot.run_seconds,
            names.POD_STOP_SECONDS: slot.stop_seconds,
        }
        metadata = {
            "name": ref.name,
            "namespace": ref.namespace,
            "labels": dict(slot.first.pod.own_labels),
            "annotations": {key: str(seconds) for key, seconds in timings.items() if seconds}
            | pod_annotations(slot.first.pod, slot.first.bound or slot.first.born),
            "ownerReferences": _owners(shape),
        }
        template = pod_template(shape, self._volume_needs(slot))
        own = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
        await self._api.create(PODS, merge(template, own | {"spec": {"nodeName": node or None}}))

    def _volume_needs(self, slot: Slot) -> tuple[Requirement, ...]:
        """Where its volumes can be attached. One that is tied to a host cannot be followed."""
        claims, needs = self._recording.claims, list[Requirement]()
        for key in slot.first.pod.claims:
            if key in claims and (volume := self._recording.volumes.get(claims[key].volume)):
                needs += volume.zones
                if len(volume.node_affinity) == 1:
                    needs += volume.node_affinity[0].labels.requirements
        return tuple(need for need in needs if need.key != HOSTNAME_LABEL)


def _owners(shape: Shape) -> list[Json] | None:
    if not shape.controller:
        return None
    kind, name = shape.controller.partition("/")[0], shape.controller.rpartition("/")[2]
    kind = CONTROLLERS[kind].kind if kind in CONTROLLERS else kind
    return [{"kind": kind, "name": name, "uid": shape.controller, "controller": True}]
