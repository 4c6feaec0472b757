"""The kubelets of all simulated machines: they register Nodes, and run the pods bound to them."""

import math
from collections.abc import Awaitable, Callable

from controller.kube.api import Api, Json, Query
from controller.kube.resources import NODES, PODS
from controller.model.clock import Clock
from controller.simulation import names
from controller.simulation.documents import (
    Key,
    annotations_of,
    condition,
    dig,
    is_deleting,
    is_finished,
    is_true,
    key_of,
    name_of,
    ready_status,
    timestamp,
    with_conditions,
)
from controller.simulation.kinds import INFRA_MACHINES
from controller.simulation.provider import BootFault
from controller.simulation.reconciling import Model, StageTimers

_Stage = tuple[float, Callable[[Json, Json], Awaitable[None]]]
"""Part of a Node's start: the seconds after it registers, and what then happens to it."""


class Kubelets(Model):
    """A label selector limits them to the machines of one Cluster."""

    def __init__(self, management: Api, workload: Api, clock: Clock, selector: str = "") -> None:
        super().__init__()
        self._clock = clock
        self._timers = StageTimers()
        # Each stage happens once, so whatever a test does to a Node afterwards lasts.
        self._stages_left: dict[str, list[_Stage]] = {}
        self._instances = self.cache(management, Query(INFRA_MACHINES, None, selector))
        self._nodes = self.cache(workload, Query(NODES))
        self._pods = self.cache(workload, Query(PODS, field_selector="spec.nodeName!="))
        pods_on = self._pods.index(lambda pod: [pod["spec"]["nodeName"]])
        self.queue(self._boot).follow(self._instances)
        pods = self.queue(self._run_pod)
        pods.follow(self._pods)
        pods.follow(
            self._nodes, lambda node: map(key_of, pods_on(name_of(node))), part=ready_status
        )

    async def _boot(self, key: Key) -> float | None:
        instance = self._instances.get(key)
        if instance is None or is_deleting(instance) or not dig(instance, "spec.providerID"):
            return None
        spec, uid = instance["spec"], instance["metadata"]["uid"]
        if spec.get("fault") == BootFault.NO_NODE or spec.get("reclaimed"):
            return None
        if uid not in self._stages_left:
            # The provider has taken the other half of the boot time.
            seconds = spec.get("bootSeconds", 0) / 2
            if left := self._timers.remaining(instance, "boot", seconds):
                return left
            await self._register(instance)
            self._stages_left[uid] = self._stages(spec["node"])
        stages = self._stages_left[uid]
        while stages and (node := self._nodes.get(("", key[1]))):
            seconds, finish = stages[0]
            if left := self._timers.remaining(instance, "start", seconds):
                return left
            await finish(node, spec["node"])
            del stages[0]
        return None

    def _stages(self, design: Json) -> list[_Stage]:
        stages: list[tuple[str, _Stage]] = [
            ("notReadySeconds", (design.get("notReadySeconds", 0), self._become_ready)),
            ("bootTaints", (design.get("bootTaintSeconds", 0), self._lift_boot_taints)),
            ("lateResources", (design.get("lateResourceSeconds", 0), self._offer_late_resources)),
        ]
        return sorted((stage for need, stage in stages if design.get(need)), key=lambda s: s[0])

    async def _register(self, instance: Json) -> Json:
        design, name = instance["spec"]["node"], name_of(instance)
        body = node_document(name, design, self._clock)
        body["spec"]["providerID"] = instance["spec"]["providerID"]
        return self._nodes.get(("", name)) or await self._nodes.create(body)

    async def _become_ready(self, node: Json, design: Json) -> None:
        ready = condition("Ready", True, "KubeletReady")
        conditions = with_conditions(node, self._clock.now(), ready)
        await self._nodes.patch(node, {"status": {"conditions": conditions}})

    async def _lift_boot_taints(self, node: Json, design: Json) -> None:
        keys = [taint["key"] for taint in design["bootTaints"]]
        taints = [taint for taint in dig(node, "spec.taints", []) if taint["key"] not in keys]
        await self._nodes.patch(node, {"spec": {"taints": taints or None}}, if_unchanged=True)

    async def _offer_late_resources(self, node: Json, design: Json) -> None:
        late = design["lateResources"]
        await self._nodes.patch(node, {"status": {"capacity": late, "allocatable": late}})

    async def _run_pod(self, key: Key) -> float | None:
        pod = self._pods.get(key)
        node = self._nodes.get(("", dig(pod, "spec.nodeName", "")))
        if pod is None or node is None or ready_status(node) == "Unknown":
            return None
        if is_deleting(pod):
            grace = pod["metadata"].get("deletionGracePeriodSeconds", 0)
            seconds = min(_seconds(pod, names.POD_STOP_SECONDS, 0), grace)
            if not (left := self._timers.remaining(pod, "stop", seconds)):
                await self._pods.delete(pod, grace_seconds=0)
            return left or None
        if is_finished(pod) or not is_true(node, "Ready"):
            return None
        start = _seconds(pod, names.POD_START_SECONDS, 0)
        end = start + _seconds(pod, names.POD_RUN_SECONDS, math.inf)
        to_start, to_end = (self._timers.remaining(pod, "run", s) for s in (start, end))
        is_ready = not to_start and to_end > 0
        updates = [
            {"type": "PodScheduled", "status": "True"},
            {"type": "Ready", "status": str(is_ready)},
        ]
        status = {
            "phase": "Running" if to_end else "Succeeded",
            "startTime": dig(pod, "status.startTime") or timestamp(self._clock.now()),
            "conditions": with_conditions(pod, self._clock.now(), *updates),
        }
        await self._pods.patch(pod, {"status": status})
        return to_start or to_end or None


def node_document(name: str, design: Json, clock: Clock) -> Json:
    """A Node as its kubelet first registers it."""
    is_ready = not design.get("notReadySeconds")
    taints = [*design.get("taints", ()), *design.get("bootTaints", ())]
    if not is_ready:
        taints.append({"key": names.NOT_READY_TAINT, "effect": "NoSchedule"})
    ready = condition("Ready", is_ready, "KubeletReady" if is_ready else "KubeletNotReady")
    # Cluster API calls a Machine ready only once its Node has reported these too.
    pressures = [
        condition(f"{kind}Pressure", False, f"KubeletHasNo{kind}Pressure")
        for kind in ("Memory", "Disk", "PID")
    ]
    return {
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, **design["labels"]},
            "annotations": design.get("annotations"),
        },
        "spec": {"taints": taints or None},
        "status": {
            "capacity": design["capacity"],
            "allocatable": design["allocatable"],
            "conditions": with_conditions({}, clock.now(), *pressures, ready),
        },
    }


def _seconds(pod: Json, annotation: str, default: float) -> float:
    return float(annotations_of(pod).get(annotation, default))
