"""The part of the ledger that remembers which objects made Capstan raise an error."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from pydantic import AwareDatetime

from controller.model.backoff import exponential_backoff
from controller.model.event import Entry, Event, Gone, Sequel
from controller.model.events.faults import Culprit, SetAside
from controller.model.facts.groups import Group
from controller.model.facts.machines import Machine, MachineSet
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod, Shape
from controller.model.reasons.faults import InternalError
from controller.state.view import View

FIRST_PERIOD = timedelta(minutes=1)
LONGEST_PERIOD = timedelta(minutes=30)
FORGIVEN_AFTER = timedelta(hours=3)
"""Until then each period is twice the last: a removal that fails half-way can cost a Machine."""


@dataclass(frozen=True, slots=True)
class Period:
    """A time for which one object is set aside."""

    cause: SetAside
    since: AwareDatetime
    until: AwareDatetime


@dataclass(slots=True)
class SetAsides:
    """The latest period of each object, by key. It may be over."""

    pods: dict[str, Period] = field(default_factory=dict)
    shapes: dict[str, Period] = field(default_factory=dict)
    nodes: dict[str, Period] = field(default_factory=dict)
    groups: dict[str, Period] = field(default_factory=dict)
    clusters: dict[str, Period] = field(default_factory=dict)
    unlogged: list[SetAside] = field(default_factory=list)
    """What the fold has run into. It cannot log, so the loop does that before it plans again."""

    def of(self, kind: Culprit) -> dict[str, Period]:
        periods: dict[str, Period] = getattr(self, f"{kind}s")
        return periods

    def begin(self, event: SetAside, now: datetime) -> None:
        self.unlogged = [each for each in self.unlogged if each != event]
        last, length = self.of(event.kind).get(event.key), FIRST_PERIOD
        if last and now < last.until:
            event = replace(event, ignored=event.ignored or last.cause.ignored)
            length = last.until - last.since
        elif last and now - last.until < FORGIVEN_AFTER and event.kind != "cluster":
            length = exponential_backoff(last.until - last.since, 1, LONGEST_PERIOD)
        self.of(event.kind)[event.key] = Period(event, now, now + length)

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
            return "group", view.group_of(about)
    if group := getattr(about, "group", ""):
        return "group", group
    if pods := getattr(about, "pods", ()):
        return "pod", pods[0].key
    return ("node", node) if (node := getattr(about, "node", "")) else ("cluster", "")
