"""Logs why a pending pod gets no new node, whenever the answer changes."""

from collections.abc import Iterable, Iterator

from controller.model.event import Decision
from controller.model.events import scale_up as events
from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.model.reasons.limits import ForGroup
from controller.planning.scale_up.supply import UpcomingNode
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.state.growth import covered_gist
from controller.state.view import View

_MOST_REASON_CHARACTERS = 2**20


class PodAnswers:
    """Pods of one shape with one answer share a decision."""

    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self._view = snapshot.view
        self._logged = snapshot.ledger.growth.answers
        self._covered: dict[int, tuple[UpcomingNode, list[Pod]]] = {}
        self._declined: dict[tuple[str, ...], tuple[Reason, list[Pod]]] = {}

    def cover(self, pods: list[Pod], node: UpcomingNode) -> None:
        if changed := self.changed(pods, covered_gist(node.promise, node.held)):
            self._covered.setdefault(node.promise, (node, []))[1].extend(changed)

    def decline(self, pods: list[Pod], reason: Reason) -> None:
        gist = reason.gist()
        for pod in self.changed(pods, gist):
            self._declined.setdefault((pod.shape, *gist), (reason, []))[1].append(pod)

    def changed(self, pods: list[Pod], gist: tuple[str, ...]) -> list[Pod]:
        """The pods for which this answer is news. A placeholder is no pod, and gets no answer."""
        logged, real = self._logged, self._view.pods
        return [
            pod
            for pod in pods
            if (logged[pod.key].gist != gist if pod.key in logged else pod.key in real)
        ]

    def decisions(self) -> list[Decision]:
        found: list[Decision] = [
            events.DuplicateSuppressed(node.promise, node.group, named, node.held)
            for node, pods in self._covered.values()
            for named in self._in_parts(pods)
        ]
        for reason, pods in self._declined.values():
            found += (events.ScaleUpDeclined(named, reason) for named in self._in_parts(pods))
        return found

    def _in_parts(self, pods: list[Pod]) -> Iterator[tuple[events.PendingPod, ...]]:
        for start in range(0, len(pods), events.MOST_PODS_NAMED):
            yield evidence(pods[start : start + events.MOST_PODS_NAMED], self._view)


def evidence(pods: list[Pod], view: View) -> tuple[events.PendingPod, ...]:
    return tuple(
        events.PendingPod(pod.key, view.shapes[pod.shape].workload, view.unbound_at[pod.key])
        for pod in pods
    )


def abridged(reasons: Iterable[ForGroup]) -> tuple[ForGroup, ...]:
    """As many as fit into one event: every group's reason may quote a pod's long affinity rule."""
    kept, characters = [], 0
    for reason in reasons:
        kept.append(reason)
        if (characters := characters + len(repr(reason))) > _MOST_REASON_CHARACTERS:
            break
    return tuple(kept)
