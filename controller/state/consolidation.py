"""The part of the ledger that consolidation keeps. It takes each event before the other parts."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from pydantic import AwareDatetime

from controller.model.event import Entry, Gone
from controller.model.events.groups import ShapeLearned
from controller.model.events.promises import NodeArrived
from controller.model.events.removal import RemovalAbandoned, RemovalDecided
from controller.model.events.replacement import (
    ReplacementDecided,
    ReplacementUndone,
    SavingsEstimated,
)
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.groups import Group
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod, PodController
from controller.model.facts.prices import Prices
from controller.state.changes import Changes, Phase
from controller.state.growth import Growth
from controller.state.view import View

HOUR = timedelta(hours=1)
MOST_FAILURES = 8


@dataclass(frozen=True, slots=True)
class Evictions:
    time: AwareDatetime
    pods: int


@dataclass(slots=True)
class Consolidation:
    pods_changed: dict[str, AwareDatetime] = field(default_factory=dict)
    """By node: when it came, or last gained or lost a pod that is not its own."""
    evictions: list[Evictions] = field(default_factory=list)
    """Those of the drains that were decided in the last hour, if not of a few more."""
    has_replaced: bool = False
    """Like `setbacks`, since a workload or a price last changed."""
    setbacks: int = 0
    """Replacements that were given up with their nodes bought, or that left a pod without one."""
    failures: list[AwareDatetime] = field(default_factory=list)
    """When nodes last came in vain, since a replacement last made full use of its own."""
    has_unused_node: bool = False
    """One has come for a probe or a replacement, and no drain has made use of it yet."""
    undone_launches: list[int] = field(default_factory=list)
    """Of the last replacement that was undone before any node came. One may still come."""
    estimates: dict[int, SavingsEstimated] = field(default_factory=dict)
    """By part of the cluster."""

    def observe(self, entry: Entry, view: View) -> None:
        match event := entry.event:
            case Pod():
                known = view.pods.get(event.key)
                if event.node and not (known and known.node == event.node):
                    self._note(event, view, entry.time)
            case Gone("Pod", key) if key in view.pods:
                self._note(view.pods[key], view, entry.time)
            case Node() if view.is_new(event):
                self.pods_changed[event.key] = entry.time
            case Gone("Node", key):
                self.pods_changed.pop(key, None)
            case Group() if view.is_new(event) or view.groups[event.key].price != event.price:
                self._start_afresh()
            case PodController() | Prices() | Gone("PodController"):
                self._start_afresh()

    def conclude(self, entry: Entry, view: View, changes: Changes, growth: Growth) -> None:
        match event := entry.event:
            case RemovalDecided():
                pods = sum(len(evicted_from(view, victim.node)) for victim in event.victims)
                self.evictions = [each for each in self.evictions if each.time > entry.time - HOUR]
                self.evictions += [Evictions(entry.time, pods)] if pods else []
                self._follow_removal({victim.uid for victim in event.victims}, changes)
            case ReplacementDecided() if event.removals and not event.dry_run:
                self.has_replaced = True
            case ReplacementUndone() if change := changes.open.get(event.decision):
                # A group that does not deliver backs off by itself, and is to be probed again.
                if self.has_unused_node or change.phase is not Phase.LAUNCHING:
                    self._set_back(entry.time)
                elif change.victims:
                    self.undone_launches = [launch.id for launch in change.launches]
            case NodeArrived() if event.decision in self.undone_launches:
                self._set_back(entry.time)
            case NodeArrived():
                launches = (each for change in changes.replacements for each in change.launches)
                self.has_unused_node |= any(each.id == event.decision for each in launches)
            case RemovalAbandoned():
                removals = (each for change in changes.replacements for each in change.removals)
                self.setbacks += any(each.id == event.decision for each in removals)
            case ScaleUpDecided() if event.pods and self.has_replaced:
                self.has_replaced, self.setbacks = False, self.setbacks + 1
            case ShapeLearned() if not growth.of(event.group).learned:
                # Its first node may have been smaller than declared. The next plan knows better.
                self._start_afresh()
            case SavingsEstimated():
                kept = {part: each for part, each in self.estimates.items() if part < event.parts}
                self.estimates = kept | {event.part: event}

    def _note(self, pod: Pod, view: View, time: datetime) -> None:
        if pod.node in view.nodes and not view.shapes[pod.shape].belongs_to_node:
            self.pods_changed[pod.node] = time

    def _follow_removal(self, uids: set[str], changes: Changes) -> None:
        for change in changes.replacements:
            if not uids.isdisjoint(victim.uid for victim in change.waiting):
                self.has_unused_node = False
                if change.launches and len(change.waiting) == 1:
                    self.failures = []

    def _set_back(self, time: datetime) -> None:
        if self.has_unused_node or self.undone_launches:
            self.failures = [*self.failures, time][-MOST_FAILURES:]
        self.setbacks += self.has_replaced
        self.has_unused_node, self.undone_launches = False, []

    def _start_afresh(self) -> None:
        self.has_replaced, self.has_unused_node, self.setbacks = False, False, 0


def evicted_from(view: View, name: str) -> list[Pod]:
    """The pods that a drain of the node disrupts. On one that is not ready, none works."""
    node = view.nodes.get(name)
    pods = view.pods_by_node[name].values() if node and node.ready else ()
    return [pod for pod in pods if not (pod.deleting or view.shapes[pod.shape].belongs_to_node)]
