"""Everything that one planning pass derives from the state, worked out once and on demand."""

from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import TypeVar, cast

from controller.model.events.faults import Culprit, SetAside
from controller.model.facts.groups import Group
from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.model.settings import Settings
from controller.planning.snapshot.clock import PassClock
from controller.planning.snapshot.members import Member, MemberState, NodeFinder
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.snapshot.pairing import Pairing, pair
from controller.state.state import State
from controller.state.view import NODE_FACTS

T = TypeVar("T")


class ClusterSnapshot:
    def __init__(self, state: State, settings: Settings, now: datetime) -> None:
        self.state = state
        self.view = state.view
        self.ledger = state.ledger
        self.settings = settings
        self.clock = PassClock(now)
        self.now = now
        self._derived: dict[object, object] = {}

    @cached_property
    def pairing(self) -> Pairing:
        return self.state.derived(pair, Group, Machine, Node)

    def set_aside(self, kind: Culprit, key: str = "") -> SetAside | None:
        """Set while the object is left alone, because it has made us raise an error."""
        entry = self.ledger.set_aside.of(kind).get(key)
        return entry.cause if entry and not self.clock.has_passed(entry.until) else None

    def ignores(self, kind: Culprit, key: str) -> bool:
        return bool((found := self.set_aside(kind, key)) and found.ignored)

    def error_on_group(self, key: str) -> Reason | None:
        found = self.set_aside("group", key) or self.set_aside("cluster")
        return found.reason if found else None

    def error_on_pod(self, pod: Pod) -> Reason | None:
        found = self.set_aside("pod", pod.key) or self.set_aside("shape", pod.shape)
        return found.reason if found else None

    @cached_property
    def groups(self) -> dict[str, NodeGroup]:
        """Every group of our Cluster, by key and in key order, node group or not.

        One that is set aside may be missing.
        """
        nodes = self.state.derived(NodeFinder, Machine, *NODE_FACTS)
        return {
            key: NodeGroup(group, self.state, self.settings, self.clock, nodes)
            for key, group in sorted(self.view.groups.items())
            if group.cluster == self.pairing.cluster and not self.ignores("group", key)
        }

    @cached_property
    def node_groups(self) -> list[NodeGroup]:
        return [group for group in self.groups.values() if not group.spec.excluded]

    @cached_property
    def membership(self) -> dict[str, tuple[NodeGroup, Member]]:
        """By node name."""
        return {
            member.node.key: (group, member)
            for group in self.groups.values()
            for member in group.members
            if member.node
        }

    @cached_property
    def leaving(self) -> list[str]:
        """The names of the nodes that are on their way out."""
        if not any(group.leaving for group in self.groups.values()):
            return []
        return [*filter(self.is_leaving, self.membership)]

    def is_leaving(self, node: str) -> bool:
        found = self.membership.get(node)
        return found is not None and found[1].state is MemberState.LEAVING

    def memo(self, derive: Callable[["ClusterSnapshot"], T]) -> T:
        """What a higher layer derives from this snapshot, worked out at most once in the pass."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast(T, self._derived[derive])
