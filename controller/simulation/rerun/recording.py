"""What a log says about the world around the controller, read in one pass."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from controller.audit.errors import AuditError
from controller.audit.states import Progress, SeqRange, covered_window, entries, fold, state_at
from controller.model.event import Entry, Event, Fact, Gone
from controller.model.events.groups import NodeShape, ShapeLearned
from controller.model.events.lifecycle import ControllerStarted
from controller.model.facts.devices import DeviceClass
from controller.model.facts.groups import Cluster, Group, InfraTemplate, Priorities
from controller.model.facts.machines import DrainRule
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Budget, DaemonSet, Namespace, PodController, Shape
from controller.model.facts.prices import Prices
from controller.model.facts.storage import Claim, Volume
from controller.model.settings import Settings
from controller.planning.snapshot.pairing import pair
from controller.simulation.rerun.meter import Meter
from controller.state.state import State
from controller.status.lives import Lives
from store.reader import LogReader

INPUT_KINDS = (
    *(Namespace, Cluster, Group, DrainRule, Priorities, Prices),
    *(DaemonSet, PodController, Budget),
)
"""The kinds that other people write. They are fed to the simulation as they changed."""
_INPUT_NAMES = frozenset(kind.__name__ for kind in INPUT_KINDS)

MOST_REPLICAS = 5000
"""Kubernetes supports no more nodes, and each one costs memory here."""
LONGEST_WINDOW = timedelta(days=31)
"""Simulated time costs real time even if nothing happens in it."""

Revision = tuple[str, str]
"""A group's key and the digest of its template."""


@dataclass(slots=True)
class Recording:
    start: datetime
    end: datetime
    settings: Settings
    """At the start."""
    meter: Meter
    cluster: str = ""
    first_facts: list[Fact] = field(default_factory=list)
    first_nodes: dict[str, Node] = field(default_factory=dict)
    changes: list[Entry] = field(default_factory=list)
    """Later facts of the input kinds, their ends, and the controller's restarts."""
    lives: Lives = field(default_factory=Lives)
    learned: dict[Revision, NodeShape] = field(default_factory=dict)
    templates: dict[str, InfraTemplate] = field(default_factory=dict)
    claims: dict[str, Claim] = field(default_factory=dict)
    volumes: dict[str, Volume] = field(default_factory=dict)
    static_pods: dict[str, list[Shape]] = field(default_factory=dict)
    """For each of the first nodes."""
    device_classes: dict[str, DeviceClass] = field(default_factory=dict)
    """By resource, at the end."""

    def note(self, fact: Event) -> None:
        match fact:
            case Group() if fact.replicas > MOST_REPLICAS:
                raise AuditError(
                    f"{fact.key} has {fact.replicas:,} replicas, and at most {MOST_REPLICAS:,} can "
                    "be simulated. Choose a window in which it is smaller."
                )
            case InfraTemplate():
                self.templates[fact.key] = fact
            case Claim():
                self.claims[fact.key] = fact
            case Volume():
                self.volumes[fact.key] = fact


def read_recording(log: LogReader, span: SeqRange, progress: Progress) -> Recording:
    """It starts where the view of the cluster is first complete."""
    state = state_at(log, span.after, progress)
    start, end = covered_window(log, span, state)
    stream = entries(log, span, progress)
    while not state.ledger.synced and (entry := next(stream, None)):
        fold(state, entry)
        start = max(start, entry.time)
    if start >= end or not state.ledger.synced:
        raise AuditError(
            "Capstan did not see the cluster for any length of time in that window, so there is "
            "nothing to simulate. Choose a longer one."
        )
    if end - start > LONGEST_WINDOW:
        raise AuditError(
            f"the window is {(end - start).days:,} days long, and at most {LONGEST_WINDOW.days} "
            "can be simulated. Narrow it with --since and --until."
        )
    recording = _beginning(state, start, end)
    for entry in stream:
        _follow(recording, state, entry)
    recording.meter.read(state)
    recording.device_classes = state.view.device_classes
    recording.cluster = recording.cluster or _cluster_of(state)
    return recording


def _beginning(state: State, start: datetime, end: datetime) -> Recording:
    view, ledger = state.view, state.ledger
    recording = Recording(start, end, ledger.settings, Meter(start), _cluster_of(state))
    recording.first_facts = [fact for kind in INPUT_KINDS for fact in view.all(kind).values()]
    recording.first_nodes = dict(view.nodes)
    for fact in view.facts():
        recording.lives.see(fact, start)
        recording.note(fact)
    for name in view.nodes:
        shapes = (view.shapes[pod.shape] for pod in view.pods_by_node[name].values())
        recording.static_pods[name] = [shape for shape in shapes if shape.mirror]
    for key, record in ledger.growth.groups.items():
        if record.learned and key in view.groups:
            recording.learned[key, view.groups[key].revision] = record.learned.shape
    return recording


def _follow(recording: Recording, state: State, entry: Entry) -> None:
    if entry.time != state.ledger.time:
        recording.meter.read(state)
    fold(state, entry)
    event = entry.event
    recording.meter.note(event)
    recording.lives.see(event, entry.time)
    recording.note(event)
    is_end = isinstance(event, Gone) and event.kind in _INPUT_NAMES
    if is_end or isinstance(event, (*INPUT_KINDS, ControllerStarted)):
        recording.changes.append(entry)
    elif isinstance(event, ShapeLearned) and (group := state.view.groups.get(event.group)):
        recording.learned[group.key, group.revision] = event.shape


def _cluster_of(state: State) -> str:
    return pair(state.view).cluster or ""
