"""The cluster in numbers, for the metrics and the status ConfigMap."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from controller.model.event import Entry, Event, Fact, Gone
from controller.model.events.lifecycle import (
    ControllerStarted,
    EventsDropped,
    PassPlanned,
    StillWatching,
    ViewLost,
    ViewSynced,
)
from controller.model.events.scale_up import DuplicateSuppressed, ScaleUpDeclined
from controller.model.facts.nodes import Node
from controller.model.reasons.promises import ResourceNotAdvertised
from controller.model.settings import Settings
from controller.planning import taints
from controller.planning.census import Census
from controller.planning.gates import ill_health
from controller.planning.members import Member, Standing
from controller.planning.roster import Roster
from controller.state.growth import Backoff
from controller.state.state import State
from controller.telemetry.unremovable import count_unremovable

_COUNTED_KINDS = frozenset({"Node", "Machine", "MachineSet", "Group", "InfraTemplate"})
_CHANGE_NO_COUNT = (PassPlanned, StillWatching, EventsDropped, DuplicateSuppressed, ScaleUpDeclined)


class Condition(StrEnum):
    """Each node, and each Machine without one, is in exactly one of these."""

    READY = "ready"
    UNREADY = "unready"
    RESOURCE_UNREADY = "resourceUnready"
    NOT_STARTED = "notStarted"
    BEING_DELETED = "beingDeleted"
    UNREGISTERED = "unregistered"
    LONG_UNREGISTERED = "longUnregistered"


class Headcount(Counter[Condition]):
    @property
    def unready(self) -> int:
        return self[Condition.UNREADY] + self[Condition.RESOURCE_UNREADY]

    @property
    def registered(self) -> int:
        return self.total() - self[Condition.UNREGISTERED] - self[Condition.LONG_UNREGISTERED]


@dataclass(frozen=True, slots=True)
class GroupOverview:
    key: str
    minimum: int
    maximum: int
    replicas: int
    nodes: Headcount
    healthy: bool
    promised: int
    backoff: Backoff | None
    """Only one that has not run out."""
    unneeded: int


@dataclass(slots=True)
class Overview:
    groups: list[GroupOverview] = field(default_factory=list)
    nodes: Headcount = field(default_factory=Headcount)
    healthy: bool = True
    cpu_millis: int = 0
    memory_bytes: int = 0
    unneeded: int = 0
    unremovable: Counter[int] = field(default_factory=Counter)
    expires: datetime | None = None


class Survey:
    """Counts on demand, and again only after a change to nodes or groups, or a deadline."""

    def __init__(self, state: State, settings: Settings, now: datetime) -> None:
        self.stale_since: datetime | None = now
        self._state = state
        self._settings = settings
        self._has_seen_cluster = False
        self._overview: Overview | None = None

    def notice(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if _changes_a_count(entry.event):
                self._overview = None
                if isinstance(entry.event, ViewSynced):
                    self.stale_since, self._has_seen_cluster = None, True
                elif isinstance(entry.event, ViewLost | ControllerStarted):
                    self.stale_since = self.stale_since or entry.time

    def overview(self, now: datetime) -> Overview | None:
        """None until the view has been current once."""
        known = self._overview
        if self._has_seen_cluster and (known is None or (known.expires and known.expires <= now)):
            self._overview = _count(Census(self._state, self._settings, now))
        return self._overview


def _changes_a_count(event: Event) -> bool:
    if isinstance(event, Fact):
        return type(event).__name__ in _COUNTED_KINDS
    if isinstance(event, Gone):
        return event.kind in _COUNTED_KINDS
    return not isinstance(event, _CHANGE_NO_COUNT)


def _count(census: Census) -> Overview:
    idleness, settings = census.state.ledger.idleness, census.settings
    unneeded = Counter(timer.finding.group for timer in idleness.timers.values())
    found = Overview(unneeded=unneeded.total(), unremovable=count_unremovable(idleness))
    for roster in census.node_groups:
        group = _count_group(census, roster, unneeded[roster.key])
        found.groups.append(group)
        found.nodes.update({c: group.nodes[c] for c in _WITHOUT_NODE})
    for name, node in census.view.nodes.items():
        _, member = census.membership.get(name, (None, None))
        condition = _of_node(node, member)
        found.nodes[condition] += 1
        if condition is not Condition.BEING_DELETED:
            found.cpu_millis += node.capacity.get("cpu", 0)
            found.memory_bytes += node.capacity.get("memory", 0)
    tolerated = len(census.view.nodes) * settings.max_total_unready_percentage / 100
    found.healthy = found.nodes.unready <= max(tolerated, settings.ok_total_unready_count)
    found.expires = census.agenda.next_deadline
    return found


_WITHOUT_NODE = (Condition.UNREGISTERED, Condition.LONG_UNREGISTERED)


def _count_group(census: Census, roster: Roster, unneeded: int) -> GroupOverview:
    nodes = Headcount()
    for member in roster.members:
        if member.node:
            nodes[_of_node(member.node, member)] += 1
        elif member.standing is not Standing.LEAVING:
            late = census.agenda.has_passed(
                member.created + roster.settings.max_node_provision_time
            )
            nodes[Condition.LONG_UNREGISTERED if late else Condition.UNREGISTERED] += 1
    backoff = roster.record.backoff
    return GroupOverview(
        roster.key,
        roster.group.minimum,
        roster.group.maximum,
        roster.replicas,
        nodes,
        healthy=ill_health(roster) is None,
        promised=sum(item.outstanding for item in roster.record.promises if not item.broken),
        backoff=backoff if backoff and not census.agenda.has_passed(backoff.until) else None,
        unneeded=unneeded,
    )


def _of_node(node: Node, member: Member | None) -> Condition:
    # Not the member's standing, which is LEAVING for the victims of a dry run too.
    if node.deleting or taints.is_fenced(node) or (member and _is_deleting(member)):
        return Condition.BEING_DELETED
    if member and member.standing is Standing.STARTING:
        return Condition.NOT_STARTED
    if member and member.standing is Standing.UNREADY:
        lacks_resource = isinstance(member.waiting_for, ResourceNotAdvertised)
        return Condition.RESOURCE_UNREADY if lacks_resource else Condition.UNREADY
    return Condition.READY if taints.is_ready(node) else Condition.UNREADY


def _is_deleting(member: Member) -> bool:
    return bool(member.machine and member.machine.deleting)
