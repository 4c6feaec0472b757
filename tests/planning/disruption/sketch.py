"""A cluster made of facts alone, and the planner over it. Nothing acts on what is decided."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from controller.model.event import Entry, Gone
from controller.model.events.lifecycle import ControllerStarted, Scope, StillWatching, ViewSynced
from controller.model.events.removal import RemovalDecided
from controller.model.facts.groups import Cluster, Group
from controller.model.facts.machines import Machine, MachineSet
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Budget, Pod, PodController, Shape
from controller.model.facts.selectors import Requirement, Selector
from controller.model.names import HOSTNAME_LABEL
from controller.model.settings import Settings
from controller.planning.plan import plan
from controller.state.idleness import HEARTBEAT
from controller.state.state import State

START = datetime(2030, 1, 1, tzinfo=UTC)
LONG_AGO = START - timedelta(days=1)
CLUSTER = "ns/demo"
GIB = 2**30


def selecting(**labels):
    return Selector(tuple(Requirement(key, "In", (value,)) for key, value in labels.items()))


def innermost(reason):
    """The reason itself, without the group or the pod that it is said of."""
    while reason.code in ("ItsGroup", "PodBlocks"):
        [reason] = reason.causes()
    return reason


class Sketch:
    def __init__(self, **settings):
        self.settings = Settings(**settings)
        self.state = State()
        self.now = START
        self.scanned = None
        self.decisions = []
        self.log(ControllerStarted("test", self.settings), Cluster(CLUSTER), ViewSynced())

    def log(self, *events):
        for event in events:
            self.state.apply(Entry(self.state.ledger.position + 1, self.now, event))

    def change(self, kind, key, **fields):
        self.log(replace(self.state.view.all(kind)[key], **fields))

    def add_group(self, name, size, allocatable=(), labels=(), **fields):
        """Its nodes are a0, a1 and so on, each with 4 CPUs."""
        key, owner = f"MachineDeployment/ns/{name}", f"MachineSet/ns/{name}"
        self.log(Group(key, name, CLUSTER, 1, size, maximum=size + 5, revision="1", **fields))
        self.log(MachineSet(owner, name, key, size, "1"))
        offered = {"cpu": 4000, "memory": 16 * GIB, "pods": 110, **dict(allocatable)}
        for node in (f"{name}{index}" for index in range(size)):
            own = {HOSTNAME_LABEL: node, "group": name, **dict(labels)}
            self.log(
                Machine(f"ns/{node}", node, CLUSTER, LONG_AGO, owner, {}, node, node, True),
                Node(node, node, LONG_AGO, node, own, (), offered, offered),
            )

    def add_pods(self, name, *nodes, cpu=100, requests=(), **fields):
        """One on each node named, as name-0, name-1 and so on. The empty name leaves it pending."""
        namespace = fields.pop("namespace", "ns")
        owner = f"ReplicaSet/{namespace}/{name}"
        wanted = {"cpu": cpu, "pods": 1, **dict(requests)}
        fields = {"controller": owner, "labels": {"app": name}, "requests": wanted, **fields}
        self.log(PodController(owner, len(nodes)), Shape(name, namespace, **fields))
        for index, node in enumerate(nodes):
            key = f"{namespace}/{name}-{index}"
            self.log(Pod(key, key, name, LONG_AGO, node))

    def remove_pod(self, key):
        self.log(Gone("Pod", key))

    def add_budget(self, name, app, allowed, namespace="ns"):
        self.log(Budget(f"{namespace}/{name}", namespace, selecting(app=app), allowed))

    def plan(self, cursor=0):
        result = plan(self.state, self.settings, self.now, Scope.ALL, cursor, self.scanned)
        if result.next_cursor == 0:
            self.scanned = self.now
        self.decisions += result.decisions
        self.log(*result.decisions)
        return result

    def search(self):
        """Returns what a whole search for cheaper nodes decides."""
        before, cursor = len(self.decisions), None
        while cursor != 0:
            result = plan(self.state, self.settings, self.now, Scope.SEARCH, cursor or 0)
            self.decisions += result.decisions
            self.log(*result.decisions)
            cursor = result.next_cursor
        return self.decisions[before:]

    def settle(self):
        """Scans until a whole scan decides nothing."""
        for _ in range(20):
            before, result = len(self.decisions), self.plan()
            while result.next_cursor:
                result = self.plan(result.next_cursor)
            if len(self.decisions) == before:
                return self
        raise AssertionError(f"The planner does not come to rest: {self.decisions[-3:]}")

    def watch(self, minutes):
        """Lets time pass in full sight, and plans at its start and its end."""
        self.settle()
        for _ in range(int(timedelta(minutes=minutes) / HEARTBEAT)):
            self.now += HEARTBEAT
            self.log(StillWatching())
        return self.settle()

    @property
    def timers(self):
        return self.state.ledger.idleness.timers

    def decided(self, kind):
        return [decision for decision in self.decisions if isinstance(decision, kind)]

    def victims(self):
        return [each.node for intent in self.decided(RemovalDecided) for each in intent.victims]

    def reason(self, node):
        """What the log last said keeps the node, or makes it wait."""
        if timer := self.timers.get(node):
            return timer.deferred and innermost(timer.deferred)
        return innermost(self.state.ledger.idleness.kept[node].reason)

    def verdict(self, node):
        reason = self.reason(node)
        return reason.code if reason else "unneeded"
