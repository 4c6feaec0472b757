"""Our pauses and hooks, as the objects themselves show them, and since when."""

from datetime import datetime

from controller.model.event import Event, Gone
from controller.model.facts.groups import Group
from controller.model.facts.machines import Machine
from controller.model.names import OUR_PAUSE
from controller.state.state import State


class PausesAndHooks:
    """By group and by Machine. The ledger alone would miss those that a lost log left behind."""

    def __init__(self, state: State, now: datetime) -> None:
        self.pauses: dict[str, datetime] = {}
        self.hooks: dict[str, datetime] = {}
        claimed: dict[str, datetime] = {}
        for removal in state.ledger.changes.removals.values():
            if removal.claimed:
                keys = [removal.group, *(victim.machine for victim in removal.victims)]
                claimed |= dict.fromkeys(keys, removal.claimed)
        for fact in (*state.view.groups.values(), *state.view.machines.values()):
            self.see(fact, claimed.get(fact.key, now))

    def see(self, event: Event, time: datetime) -> None:
        match event:
            case Group() if event.pause == OUR_PAUSE:
                self.pauses.setdefault(event.key, time)
            case Machine() if event.hooked_by_us:
                self.hooks.setdefault(event.key, time)
            case Group(key) | Gone("Group", key):
                self.pauses.pop(key, None)
            case Machine(key) | Gone("Machine", key):
                self.hooks.pop(key, None)
