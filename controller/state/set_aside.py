"""The part of the ledger that remembers which objects made Capstan raise an error."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from pydantic import AwareDatetime

from controller.model.event import Entry, Event, Gone, Sequel
from controller.model.events.faults import Culprit, SetAside
from controller.model.facts.groups import Group
from controller.model.facts.machines import Machine, MachineSet
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod, Shape
from controller.model.reasons.faults import InternalError
from controller.state.growth import Growth
from controller.state.removals import Removals
from controller.state.view import View

FIRST_SPELL = timedelta(minutes=1)
LONGEST_SPELL = timedelta(minutes=30)
FORGIVEN_AFTER = timedelta(hours=3)
"""Until then each spell is twice the last: a removal that fails half-way can cost a Machine."""


@dataclass(frozen=True, slots=True)
class Spell:
    cause: SetAside
    since: AwareDatetime
    until: AwareDatetime


@dataclass(slots=True)
class SetAsides:
    """The latest spell of each object, by key. It may be over."""

    pods: dict[str, Spell] = field(default_factory=dict)
    shapes: dict[str, Spell] = field(default_factory=dict)
    nodes: dict[str, Spell] = field(default_factory=dict)
    groups: dict[str, Spell] = field(default_factory=dict)
    clusters: dict[str, Spell] = field(default_factory=dict)
    unlogged: list[SetAside] = field(default_factory=list)
    """What the fold has run into. It cannot log, so the loop does that before it plans again."""

    def of(self, kind: Culprit) -> dict[str, Spell]:
        spells: dict[str, Spell] = getattr(self, f"{kind}s")
        return spells

    def begin(self, event: SetAside, now: datetime) -> None:
        self.unlogged = [each for each in self.unlogged if each != event]
        last, length = self.of(event.kind).get(event.key), FIRST_SPELL
        if last and now < last.until:
            event = replace(event, ignored=event.ignored or last.cause.ignored)
            length = last.until - last.since
        elif last and now - last.until < FORGIVEN_AFTER and event.kind != "cluster":
            length = min(2 * (last.until - last.since), LONGEST_SPELL)
        self.of(event.kind)[event.key] = Spell(event, now, now + length)

    def forget(self, gone: Gone) -> None:
        kinds = {"Pod": self.pods, "Shape": self.shapes, "Node": self.nodes, "Group": self.groups}
        kinds.get(gone.kind, {}).pop(gone.key, None)

    def note(self, error: Exception, entry: Entry, view: View) -> None:
        """The fold has raised on this entry."""
        reason = InternalError.of(error, "recording")
        kind, key = subject_of(entry.event, view)
        intent = entry.event.decision if isinstance(entry.event, Sequel) else None
        event = SetAside(kind, key, reason, intent=intent, unfolded=type(entry.event).__name__)
        if not isinstance(entry.event, SetAside) and event not in self.unlogged:
            self.unlogged.append(event)


def give_up_intents(event: SetAside, growth: Growth, removals: Removals) -> None:
    """As safe as losing the log: what they left on the objects is found and released."""
    everything = event.kind == "cluster"
    for record in growth.groups.values():
        if record.resize and (everything or record.resize.id == event.intent):
            record.resize = None
    for removal in [*removals.under_way.values()]:
        # One that Cluster API has taken over is followed by the planner, which now cannot.
        unfollowed = event.ignored and removal.group == event.key and removal.step is None
        if everything or unfollowed or removal.id == event.intent:
            del removals.under_way[removal.id]
    for decision in [*removals.chores]:
        if everything or decision == event.intent:
            del removals.chores[decision]


def subject_of(event: Event, view: View) -> tuple[Culprit, str]:
    about = (view.find(event.kind, event.key) or event) if isinstance(event, Gone) else event
    match about:
        case Pod():
            return "pod", about.key
        case Shape():
            return "shape", about.key
        case Node():
            return "node", about.key
        case Group():
            return "group", about.key
        case MachineSet():
            return "group", about.group
        case Machine():
            owner = view.sets.get(about.owner)
            return "group", owner.group if owner else about.owner
    if group := getattr(about, "group", ""):
        return "group", group
    if pods := getattr(about, "pods", ()):
        return "pod", pods[0].key
    return ("node", node) if (node := getattr(about, "node", "")) else ("cluster", "")
