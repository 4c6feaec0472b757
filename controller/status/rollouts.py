"""When each group was rolling out, and which nodes it lost to that."""

from dataclasses import dataclass, field
from datetime import datetime

from controller.model.event import Event, Gone
from controller.model.facts.groups import Group
from controller.model.facts.machines import Machine, MachineSet
from controller.model.prose import counted, listed, moment
from controller.planning.snapshot.clock import PassClock
from controller.planning.snapshot.members import NodeFinder
from controller.planning.snapshot.node_group import NodeGroup
from controller.state.state import State


@dataclass(slots=True)
class Rollout:
    group: str
    began: datetime | None
    """None if it was under way already when we began to follow."""
    ended: datetime | None = None
    replaced: list[str] = field(default_factory=list)
    """The old nodes whose deletion was seen."""

    def describe(self) -> str:
        since = f"from {moment(self.began)}" if self.began else "from an earlier time"
        until = f"to {moment(self.ended)}" if self.ended else "and was not done"
        nodes = f" ({listed(self.replaced, 10)})" if self.replaced else ""
        replaced = counted(len(self.replaced), "node")
        return f"{self.group} rolled out {since} {until}: {replaced} replaced{nodes}"


class Rollouts:
    """Needs no other facts in the state than those of groups, sets and Machines."""

    def __init__(self, state: State, time: datetime) -> None:
        self.all: list[Rollout] = []
        self._state = state
        self._open: dict[str, Rollout] = {}
        for key in sorted(state.view.groups):
            self._check(key, time)
        for rollout in self.all:
            rollout.began = None

    def see(self, event: Event, time: datetime) -> None:
        """The state has taken the event."""
        match event:
            case Group():
                self._check(event.key, time)
            case MachineSet():
                self._check(event.group, time)
            case Machine() if owner := self._state.view.sets.get(event.owner):
                group = self._check(owner.group, time)
                rollout = self._open.get(owner.group)
                is_going = group and owner is not group.current_set and event.deleting
                if rollout and is_going and event.node and event.node not in rollout.replaced:
                    rollout.replaced.append(event.node)
            case Gone(kind="Group" | "MachineSet" | "Machine"):
                for key in [*self._open]:
                    self._check(key, time)

    def _check(self, key: str, time: datetime) -> NodeGroup | None:
        state, group = self._state, self._state.view.groups.get(key)
        settings, nodes = state.ledger.settings, NodeFinder(state.view)
        node_group = NodeGroup(group, state, settings, PassClock(time), nodes) if group else None
        if not (node_group and node_group.is_split):
            if rollout := self._open.pop(key, None):
                rollout.ended = time
        elif key not in self._open:
            self._open[key] = Rollout(key, time)
            self.all.append(self._open[key])
        return node_group
