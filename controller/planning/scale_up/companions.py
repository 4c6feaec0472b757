"""Pending pods that require other pending pods as their neighbours.

Such a *follower* can run only where its *leader* goes, and the leader goes first. So the leader's
node has to be chosen for both.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import ceil

from controller.model.facts.pods import Pod
from controller.model.names import HOSTNAME_LABEL
from controller.planning.scale_up.binpacking import Batch
from controller.scheduling.sandbox import Sandbox
from controller.scheduling.topology_counts import labels_of
from controller.state.shape_index import SelectorIndex

MOST_PODS_PER_NODE = 250


@dataclass(slots=True)
class AffinitySet:
    """A batch of leaders, and the batches that follow it or its followers. Most have none."""

    leaders: Batch
    close: list[Batch] = field(default_factory=list)
    """These need the leader's node."""
    distant: list[Batch] = field(default_factory=list)
    """These need only its zone, or the like."""
    cohesive: bool = False
    """The leaders need each other's node too."""
    plain: bool = False
    """No rule between pods bears on the leaders, as far as is known."""

    @property
    def batches(self) -> list[Batch]:
        return [self.leaders, *self.close, *self.distant]

    @property
    def has_followers(self) -> bool:
        return bool(self.close or self.distant or self.cohesive)

    def shares(self) -> Iterator[tuple[Pod, list[Pod]]]:
        """Each leader, with its share of the followers that need its very node."""
        leaders = self.leaders[:1] if self.cohesive else self.leaders
        queues = [*map(deque, [self.leaders[1:], *self.close] if self.cohesive else self.close)]
        for done, leader in enumerate(leaders):
            shares = ((queue, ceil(len(queue) / (len(leaders) - done))) for queue in queues)
            followers = (queue.popleft() for queue, share in shares for _ in range(share))
            yield leader, [*islice(followers, MOST_PODS_PER_NODE)]

    def stranded(
        self, sandbox: Sandbox, node: str, fits_elsewhere: Callable[[Pod], bool]
    ) -> list[Pod]:
        """The followers that cannot run if the first leader gets this node. Roll back after it."""
        leader, followers = next(self.shares())
        sandbox.place(leader, node)
        left = [pod for pod in followers if not sandbox.fill([pod], node)]
        for pod, *_ in self.distant:
            if not (sandbox.fill([pod], node) or fits_elsewhere(pod)):
                left.append(pod)
        return left


def affinity_sets(sandbox: Sandbox, batches: Sequence[Batch]) -> list[AffinitySet]:
    """Each batch is in one set. They keep their order, but followers go with their leader."""
    shapes = [sandbox.view.shapes[batch[0].shape] for batch in batches]
    seekers = {index: shape.affinity for index, shape in enumerate(shapes) if shape.affinity}
    if not seekers:
        return [AffinitySet(batch) for batch in batches]
    unled = SelectorIndex[int]()
    filed = {index: terms[0].selector for index, terms in seekers.items() if terms[0].selector}
    for index, selector in filed.items():
        unled.add(selector, index)

    def follows(follower: int, leader: int) -> bool:
        return sandbox.is_peer(batches[follower][0], batches[leader][0])

    def by_node(index: int) -> bool:
        return any(term.topology_key == HOSTNAME_LABEL for term in seekers[index])

    def gathered(root: int) -> AffinitySet:
        related = AffinitySet(batches[root], cohesive=root in seekers and by_node(root))
        members = [(root, True)]
        for member, is_close in members:
            candidates = unled.candidates(labels_of(batches[member][0], shapes[member]))
            for index in sorted(each for each in candidates if follows(each, member)):
                unled.discard(filed.pop(index), index)
                members.append((index, is_close and by_node(index)))
                (related.close if members[-1][1] else related.distant).append(batches[index])
        return related

    found = {index: gathered(index) for index in range(len(batches)) if index not in seekers}
    for index, terms in seekers.items():
        # The first of a set of pods that want to be together may go anywhere.
        if index in filed and follows(index, index):
            unled.discard(filed.pop(index), index)
            found[index] = gathered(index)
        elif not terms[0].selector:
            found[index] = AffinitySet(batches[index])
    found |= {index: AffinitySet(batches[index]) for index in filed}
    return [found[index] for index in sorted(found)]
