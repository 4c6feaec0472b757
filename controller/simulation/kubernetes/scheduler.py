"""A scheduler: it binds pods to the emptiest node that fits, preempts, or says why it cannot.

While a pod's volume is being made, it holds the pod's room and writes only to the claim.
"""

import asyncio
from bisect import insort
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec.json import encode

from controller.kube.api import Api, Conflict, Json, NotFound, Query
from controller.kube.resources import CLAIMS, PODS
from controller.model.clock import Clock
from controller.model.facts.pods import Budget, DaemonSet, Pod, PodController
from controller.model.facts.selectors import Taint
from controller.model.facts.storage import Claim
from controller.model.names import SOFT_TAINT
from controller.observing.kinds import WORKLOAD_KINDS, WorkloadKind
from controller.observing.malformed import Malformed
from controller.scheduling.node_rules import tolerated
from controller.scheduling.sandbox import Sandbox
from controller.simulation.documents import (
    Key,
    condition,
    dig,
    is_finished,
    key_of,
    with_conditions,
)
from controller.simulation.kubernetes.provisioner import DRIVER, SELECTED_NODE
from controller.simulation.reconciling import Cache, Model
from controller.state.view import View

_EVERYTHING = ("", "")
_GATHER_SECONDS = 0.01


@dataclass(frozen=True, slots=True)
class _Verdict:
    node: str = ""
    refusal: str = ""
    reason: str = "Unschedulable"
    nominated: str = ""
    victims: tuple[Pod, ...] = ()


class Scheduler(Model):
    def __init__(self, workload: Api, clock: Clock) -> None:
        super().__init__()
        self._clock = clock
        self._view = View()
        self._refused: dict[str, str] = {}
        self._assumed: dict[str, str] = {}
        """By UID: the node of each pod that waits for a volume."""
        self._queue = self.queue(self._schedule)
        for kind in WORKLOAD_KINDS:
            if kind.fact not in (Budget, DaemonSet, PodController):
                cache = self.cache(workload, Query(kind.resource))
                cache.listeners.append(partial(self._observe, kind))
                if kind.resource == PODS:
                    self._pods: Cache = cache
                elif kind.resource == CLAIMS:
                    self._claims: Cache = cache

    def refuse(self, workload: str, message: str | None = "a plug-in refuses this pod") -> None:
        """Find no node for the pods labelled `app=<workload>`, whatever fits. None ends that."""
        self._refused[workload] = message or ""
        self._queue.add(_EVERYTHING)

    def _observe(self, kind: WorkloadKind, before: Json | None, after: Json | None) -> None:
        if kind.resource == PODS and before and after and _essence(before) == _essence(after):
            return
        if before:
            self._view.remove(kind.fact.__name__, kind.key(*key_of(before)))
        with suppress(Malformed):
            decoded = kind.decode(encode(after)) if after else None
            for fact in reversed(decoded) if isinstance(decoded, tuple) else (decoded,):
                if fact is not None and self._view.find(type(fact).__name__, fact.key) is None:
                    self._view.put(fact, 0)
        if self._view.unbound_pods:
            self._queue.add(_EVERYTHING)

    async def _schedule(self, _: Key) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        shapes = self._view.shapes
        waiting = [
            pod
            for pod in self._view.unbound_pods.values()
            if not pod.deleting and shapes[pod.shape].scheduler == "default-scheduler"
        ]
        if waiting:
            waiting.sort(key=lambda pod: (-shapes[pod.shape].priority, pod.created, pod.key))
            assumed = {pod: node for pod in waiting if (node := self._assumed.get(pod.uid))}
            assumed = {pod: node for pod, node in assumed.items() if node in self._view.nodes}
            self._assumed = {pod.uid: node for pod, node in assumed.items()}
            round_ = _Round(self._view, self._refused, assumed)
            await asyncio.gather(*[self._carry_out(pod, round_.decide(pod)) for pod in waiting])

    def _document(self, pod: Pod) -> Json | None:
        namespace, _, name = pod.key.partition("/")
        return self._pods.get((namespace, name))

    async def _awaits_volume(self, pod: Pod, node: str) -> bool:
        claims = filter(None, map(self._view.all(Claim).get, pod.claims))
        unbound = [claim for claim in claims if claim.storage_class == DRIVER and not claim.bound]
        for claim in unbound:
            self._assumed[pod.uid] = node
            namespace, _, name = claim.key.partition("/")
            if not claim.selected_node and (document := self._claims.get((namespace, name))):
                selected = {"metadata": {"annotations": {SELECTED_NODE: node}}}
                await self._claims.patch(document, selected)
        return bool(unbound)

    async def _carry_out(self, pod: Pod, verdict: _Verdict) -> None:
        if (document := self._document(pod)) is None:
            return
        if verdict.node and await self._awaits_volume(pod, verdict.node):
            return
        patch: Json = {"spec": {"nodeName": verdict.node}}
        if not verdict.node:
            refused = condition("PodScheduled", False, verdict.reason, verdict.refusal)
            patch = {
                "status": {"conditions": with_conditions(document, self._clock.now(), refused)}
            }
            if verdict.nominated:
                patch["status"]["nominatedNodeName"] = verdict.nominated
        try:
            await self._pods.patch(document, patch, if_unchanged=True)
        except (NotFound, Conflict):
            self._queue.add(_EVERYTHING)
            return
        for victim in filter(None, map(self._document, verdict.victims)):
            await self._pods.delete(victim)


def _essence(pod: Json) -> object:
    metadata = pod["metadata"]
    state = is_finished(pod), dig(pod, "status.nominatedNodeName")
    return metadata["uid"], metadata.get("labels"), metadata["generation"], state


class _Round:
    """Decides on the waiting pods one by one, highest priority first."""

    def __init__(self, view: View, refused: dict[str, str], assumed: dict[Pod, str]) -> None:
        self._view = view
        self._refused = refused
        self._sandbox = Sandbox(view)
        self._ranking = sorted(map(self._rank, view.nodes))
        self._hopeless: dict[Hashable, _Verdict] = {}
        self._assumed = assumed
        for pod, node in assumed.items():
            self._place(pod, node)

    def decide(self, pod: Pod) -> _Verdict:
        if self._assumed and pod in self._assumed:
            return _Verdict(node=self._assumed[pod])
        if pod.gated:
            return _Verdict(refusal="Scheduling is blocked by gates", reason="SchedulingGated")
        if message := self._refused.get(self._view.shapes[pod.shape].labels.get("app", "")):
            return _Verdict(refusal=f"0/{len(self._ranking)} nodes are available: {message}.")
        likeness = self._sandbox.equivalence_key(pod)
        if likeness in self._hopeless and not pod.nominated:
            return self._hopeless[likeness]
        names = [pod.pinned] if pod.pinned else self._by_preference(pod)
        if node := self._sandbox.first_fit(
            pod, [pod.nominated, *names] if pod.nominated else names
        ):
            self._place(pod, node)
            return _Verdict(node=node)
        refusal = self._explain(pod, names)
        for node in filter(self._view.nodes.__contains__, [pod.nominated, *names]):
            if (victims := self._victims(pod, node)) is not None:
                self._place(pod, node)
                return _Verdict(refusal=refusal, nominated=node, victims=victims)
        self._hopeless[likeness] = _Verdict(refusal=refusal)
        return self._hopeless[likeness]

    def _by_preference(self, pod: Pod) -> list[str]:
        """A soft taint does not put off a pod that tolerates it."""
        ranking, tolerations = self._ranking, self._view.shapes[pod.shape].tolerations
        if tolerated(tolerations, Taint(SOFT_TAINT, "PreferNoSchedule")):
            ranking = sorted(ranking, key=lambda rank: rank[1:])
        return [rank[-1] for rank in ranking]

    def _rank(self, name: str) -> tuple[int, float, str]:
        node = self._view.nodes[name]
        used = self._sandbox.requested(name).get("cpu", 0) / (node.allocatable.get("cpu") or 1)
        return sum(taint.effect == "PreferNoSchedule" for taint in node.taints), used, name

    def _place(self, pod: Pod, name: str) -> None:
        self._ranking.remove(self._rank(name))
        self._sandbox.place(pod, name)
        insort(self._ranking, self._rank(name))

    def _explain(self, pod: Pod, names: list[str]) -> str:
        reasons = (self._sandbox.blocker(pod, name) for name in names if name in self._view.nodes)
        counts = Counter(reason.code for reason in reasons if reason)
        if not counts:
            return "no nodes available to schedule pods"
        summary = ", ".join(f"{count} {code}" for code, count in sorted(counts.items()))
        return f"0/{len(self._ranking)} nodes are available: {summary}."

    def _victims(self, pod: Pod, name: str) -> tuple[Pod, ...] | None:
        """The pods of lower priority whose removal would make room, if any would."""
        shapes, sandbox = self._view.shapes, self._sandbox
        own = shapes[pod.shape]
        residents = self._view.pods_by_node[name].values() if own.preempts else ()
        lower = [other for other in residents if shapes[other.shape].priority < own.priority]
        lower.sort(key=lambda other: (not other.deleting, shapes[other.shape].priority, other.key))
        mark = sandbox.mark()
        try:
            for count, other in enumerate(lower, 1):
                sandbox.unplace(other)
                if sandbox.first_fit(pod, [name]):
                    return tuple(victim for victim in lower[:count] if not victim.deleting)
            return None
        finally:
            sandbox.rollback(mark)
