"""Says why a pending pod gets no new node, whenever the answer changes."""

from collections.abc import Iterator

from controller.model.event import Decision
from controller.model.events.scale_up import (
    MOST_PODS_NAMED,
    DuplicateSuppressed,
    PendingPod,
    ScaleUpDeclined,
)
from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.planning.demand.pending_pods import evidence
from controller.planning.scale_up.supply import UpcomingNode
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.state.growth import covered_gist


class Verdicts:
    """Pods of one shape with one answer share a decision."""

    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self._view = snapshot.view
        self._logged = snapshot.state.ledger.growth.answers
        self._covered: dict[int, tuple[UpcomingNode, list[Pod]]] = {}
        self._declined: dict[tuple[str, ...], tuple[Reason, list[Pod]]] = {}

    def cover(self, pods: list[Pod], arrival: UpcomingNode) -> None:
        if changed := self._changed(pods, covered_gist(arrival.promise, arrival.held)):
            self._covered.setdefault(arrival.promise, (arrival, []))[1].extend(changed)

    def decline(self, pods: list[Pod], reason: Reason) -> None:
        gist = reason.gist()
        for pod in self._changed(pods, gist):
            self._declined.setdefault((pod.shape, *gist), (reason, []))[1].append(pod)

    def is_news(self, pods: list[Pod], gist: tuple[str, ...]) -> bool:
        return bool(self._changed(pods, gist))

    def decisions(self) -> Iterator[Decision]:
        for arrival, pods in self._covered.values():
            for named in self._in_parts(pods):
                yield DuplicateSuppressed(arrival.promise, arrival.group, named, arrival.held)
        for reason, pods in self._declined.values():
            for named in self._in_parts(pods):
                yield ScaleUpDeclined(named, reason)

    def _in_parts(self, pods: list[Pod]) -> Iterator[tuple[PendingPod, ...]]:
        for start in range(0, len(pods), MOST_PODS_NAMED):
            yield evidence(pods[start : start + MOST_PODS_NAMED], self._view)

    def _changed(self, pods: list[Pod], gist: tuple[str, ...]) -> list[Pod]:
        logged = self._logged
        return [pod for pod in pods if pod.key not in logged or logged[pod.key].gist != gist]
