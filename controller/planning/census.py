"""Everything that one planning pass derives from the state, worked out once and on demand."""

from datetime import datetime
from functools import cached_property

from controller.model.settings import Settings
from controller.planning.agenda import Agenda
from controller.planning.members import Member, NodeFinder
from controller.planning.pairing import pair
from controller.planning.roster import Roster
from controller.planning.templates import Templates
from controller.state.state import State


class Census:
    def __init__(self, state: State, settings: Settings, now: datetime) -> None:
        self.state = state
        self.view = state.view
        self.settings = settings
        self.agenda = Agenda(now)
        self.now = now
        self.pairing = pair(state.view)

    @cached_property
    def rosters(self) -> dict[str, Roster]:
        """Every group of our Cluster, by key and in key order, node group or not."""
        nodes = NodeFinder(self.view)
        return {
            key: Roster(group, self.state, self.settings, self.agenda, nodes)
            for key, group in sorted(self.view.groups.items())
            if group.cluster == self.pairing.cluster
        }

    @cached_property
    def node_groups(self) -> list[Roster]:
        return [roster for roster in self.rosters.values() if not roster.group.excluded]

    @cached_property
    def membership(self) -> dict[str, tuple[Roster, Member]]:
        """By node name."""
        return {
            member.node.key: (roster, member)
            for roster in self.rosters.values()
            for member in roster.members
            if member.node
        }

    @cached_property
    def templates(self) -> Templates:
        return Templates(self.view, self.node_groups, self.agenda)
