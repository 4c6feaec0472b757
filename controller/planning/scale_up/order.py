"""The groups that can grow, and the nodes that one pass has chosen from them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from controller.model.change import CapacityChange
from controller.model.events.scale_up import MOST_PODS_NAMED, Load, ScaleUpDecided
from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.model.reasons.capacity import TooManyBooting
from controller.model.reasons.limits import ForGroup
from controller.planning.limits.group_blockers import growth_blocker
from controller.planning.limits.sizes import room_to_grow, size_blocker, wave_room
from controller.planning.limits.totals import Allowance
from controller.planning.scale_up.answers import abridged, evidence
from controller.planning.scale_up.binpacking import Placements
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.templates.template import Template, templates_of


class CandidateGroup:
    """A group that has no growth blocker."""

    def __init__(self, group: NodeGroup, template: Template) -> None:
        self.key = group.key
        self.group = group
        self.template = template
        self.overshoot = group.replicas_for(1) - group.size - 1
        """The replicas beyond the first node's that deleting Machines make necessary."""

    @cached_property
    def room(self) -> int:
        return room_to_grow(self.group)


def candidate_groups(snapshot: ClusterSnapshot) -> tuple[dict[str, CandidateGroup], list[ForGroup]]:
    """The groups that may grow, by key, and the blockers of the others."""
    candidates, blockers = {}, []
    for key, spec in sorted(snapshot.view.groups.items()):
        if blocker := growth_blocker(snapshot, spec):
            # Other clusters' groups are worth a mention only when none is ours.
            if spec.cluster == snapshot.pairing.cluster or not snapshot.groups:
                blockers.append(ForGroup(key, blocker))
        elif isinstance(template := templates_of(snapshot).of(snapshot.groups[key]), Template):
            candidates[key] = CandidateGroup(snapshot.groups[key], template)
    return candidates, blockers


@dataclass(slots=True)
class Order:
    """The nodes chosen so far, and the limits on more."""

    snapshot: ClusterSnapshot
    allowance: Allowance
    counts: Counter[str] = field(default_factory=Counter)
    """The number of new nodes, by group."""
    nodes: dict[str, CandidateGroup] = field(default_factory=dict)
    """By the node's name in the sandbox."""
    placed: Placements = field(default_factory=dict)
    rejected: dict[str, list[ForGroup]] = field(default_factory=dict)
    """For each group that grows, why the others did not take its pods."""

    @staticmethod
    def empty(snapshot: ClusterSnapshot) -> "Order":
        return Order(snapshot, Allowance.of(snapshot))

    def trial(self) -> "Order":
        """One that starts from the same limits, and lists only the nodes that are added to it."""
        return Order(self.snapshot, self.allowance.copy(), self.counts.copy())

    def blocker(self, candidate: CandidateGroup) -> Reason | None:
        """Why no further node of the group may be added."""
        if self.counts[candidate.key] >= candidate.room:
            return size_blocker(candidate.group)
        return self.allowance.blocker(candidate.template, self._machines_for_next(candidate))

    def room(self, candidate: CandidateGroup) -> int:
        """For how many more nodes of a group that has no blocker."""
        at_most = candidate.room - self.counts[candidate.key]
        return self.allowance.room(candidate.template, at_most)

    def add(self, candidate: CandidateGroup, name: str) -> None:
        self.allowance.take(candidate.template, self._machines_for_next(candidate))
        self.nodes[name] = candidate
        self.counts[candidate.key] += 1

    def drop(self, name: str) -> list[Pod]:
        """Returns the node's pods."""
        self.counts[self.nodes.pop(name).key] -= 1
        return self.placed.pop(name)

    @property
    def awaits_a_write(self) -> bool:
        """Whether `change` leaves out a group, because an earlier write to it is under way."""
        return any(candidate.group.write_under_way for candidate in self.nodes.values())

    def change(self, motive: Reason) -> CapacityChange | None:
        chosen = {candidate.key: candidate for candidate in self.nodes.values()}
        launches = tuple(
            self.launch(chosen[key], motive, chosen[key].group.replicas_for(now))
            for key, count in self.counts.items()
            # An earlier write takes a moment. Pods wait for it, rather than go to a worse group.
            if count and not chosen[key].group.write_under_way
            if (now := wave_room(chosen[key].group, count))
        )
        return CapacityChange(motive, launches) if launches else None

    def later_waves(self) -> Iterator[tuple[list[Pod], Reason]]:
        """The pods that `change` leaves out. They too wait, rather than go to a worse group."""
        for candidate in {each.key: each for each in self.nodes.values()}.values():
            nodes, group = self._pods_by_node(candidate), candidate.group
            if later := nodes[wave_room(group, len(nodes)) :]:
                yield [*chain(*later)], TooManyBooting(group.key, group.spec.max_booting)

    def launch(self, candidate: CandidateGroup, motive: Reason, replicas: int) -> ScaleUpDecided:
        group, view = candidate.group, self.snapshot.view
        nodes = self._pods_by_node(candidate)
        nodes = nodes[: wave_room(group, len(nodes))]
        real_pods = [pod for pods in nodes for pod in pods if pod.key in view.pods]
        rejected = self.rejected.get(group.key, ())
        return ScaleUpDecided(
            group=group.key,
            group_uid=group.spec.uid,
            group_generation=group.generation,
            replicas_before=group.size,
            replicas_after=replicas,
            nodes=tuple(map(_loads, nodes)),
            pods=evidence(real_pods[:MOST_PODS_NAMED], view),
            motive=motive,
            template_source=candidate.template.source,
            rejected=abridged(other for other in rejected if other.group != group.key),
            deadline=self.snapshot.now + group.settings.max_node_provision_time,
            dry_run=self.snapshot.settings.dry_run,
        )

    def _pods_by_node(self, candidate: CandidateGroup) -> list[list[Pod]]:
        return [self.placed.get(name, []) for name, of in self.nodes.items() if of is candidate]

    def _machines_for_next(self, candidate: CandidateGroup) -> int:
        return 1 if self.counts[candidate.key] else 1 + candidate.overshoot


def _loads(pods: list[Pod]) -> tuple[Load, ...]:
    return tuple(Load(*item) for item in Counter(pod.shape for pod in pods).items())
