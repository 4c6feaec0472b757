"""Whether the scheduler could leave a pod without a node, though there is a packing for all.

The scheduler takes pods as they come, and prefers empty nodes. So small pods can use up the only
room for a large one, and a pod can land where the one that must join it does not fit. This plays
the worst scheduler, greedily and by the real filters: what it finds can happen.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from controller.model.facts.pods import Pod, Shape
from controller.model.facts.selectors import Amounts
from controller.scheduling.sandbox import Sandbox, labels_of
from controller.state.view import View

MOST_HOMES_OF_A_PEER = 20


class Crowding:
    def __init__(self, view: View, sandbox: Sandbox, targets: Callable[[], Iterator[str]]) -> None:
        self._shapes = view.shapes
        self._sandbox = sandbox
        self._targets = targets
        self.work = 0
        """Counted in pods that were sized up."""

    def loser(self, pods: list[Pod]) -> Pod | None:
        """The pods must be on no node, and the larger must come first."""
        kinds = {self._sandbox.likeness(pod): pod for pod in pods}.values()
        safe: list[Shape] = []
        for pod in kinds:
            shape = self._shapes[pod.shape]
            is_plain = not (is_intricate(pod, shape) or pod.pinned)
            if is_plain and any(_is_easier(shape, other) for other in safe):
                continue
            if self._can_lose(pod, [other for other in pods if other is not pod]):
                return pod
            safe += [shape] if is_plain else []
        return None

    def _can_lose(self, pod: Pod, rivals: list[Pod]) -> bool:
        sandbox = self._sandbox
        peers = [rival for rival in rivals if self._seeks(pod, rival)]
        others = [rival for rival in rivals if rival not in peers] if peers else rivals
        for home in [*islice(self._homes(peers[0]), MOST_HOMES_OF_A_PEER)] if peers else [""]:
            mark = sandbox.mark()
            lost = self._shut_out(pod, [*self._settle(peers, first=home), *others])
            sandbox.rollback(mark)
            if lost:
                return True
        return False

    def _shut_out(self, pod: Pod, rivals: list[Pod]) -> bool:
        """Spends as few of the rivals as it can on each node that would take the pod."""
        sandbox, needs = self._sandbox, self._shapes[pod.shape].requests
        for name in self._homes(pod):
            untried = list(rivals)
            while sandbox.first_fit(pod, (name,)):
                if not (rival := self._best_filler(untried, needs, sandbox.free(name))):
                    return False
                untried.remove(rival)
                if sandbox.first_fit(rival, (name,)):
                    sandbox.place(rival, name)
                    rivals.remove(rival)
        # Those that are left may even out its spread, or be its neighbours.
        self._settle(rivals if sandbox.is_relational(pod) else [])
        return next(self._homes(pod), None) is None

    def _best_filler(self, rivals: list[Pod], needs: Amounts, free: Amounts) -> Pod | None:
        """The smallest that leaves too little, or else the largest. None if all would not do."""
        self.work += len(rivals)
        requests = [self._shapes[rival.shape].requests for rival in rivals]
        gaps = {name: free.get(name, 0) - amount + 1 for name, amount in needs.items() if amount}
        scarce = [name for name in gaps if sum(r.get(name, 0) for r in requests) >= gaps[name]]
        if not scarce:
            return None
        shares = [max(each.get(name, 0) / gaps[name] for name in scarce) for each in requests]
        best = min((share for share in shares if share >= 1), default=max(shares))
        return rivals[shares.index(best)]

    def _settle(self, pods: Iterable[Pod], first: str = "") -> list[Pod]:
        """Returns those that found no node."""
        left = list(pods)
        while True:
            count = len(left)
            for pod in list(left):
                if home := self._sandbox.first_fit(pod, chain([first], self._targets())):
                    self._sandbox.place(pod, home)
                    left.remove(pod)
            if len(left) == count:
                return left

    def _homes(self, pod: Pod) -> Iterator[str]:
        untried = self._targets()
        while name := self._sandbox.first_fit(pod, untried):
            yield name

    def _seeks(self, pod: Pod, other: Pod) -> bool:
        terms = self._shapes[pod.shape].affinity
        labels = labels_of(other, self._shapes[other.shape])
        return any(term.selector and term.selector.matches(labels) for term in terms)


def is_intricate(pod: Pod, shape: Shape) -> bool:
    return bool(pod.claims or shape.host_ports or shape.disks or shape.pod_terms())


def _is_easier(shape: Shape, other: Shape) -> bool:
    """Then whatever shuts it out would shut the other out, with the two exchanged."""
    return (
        shape.tolerations == other.tolerations
        and shape.node_selector == other.node_selector
        and shape.node_affinity == other.node_affinity
        and all(amount <= other.requests.get(name, 0) for name, amount in shape.requests.items())
    )
