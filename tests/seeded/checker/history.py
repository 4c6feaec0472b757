"""The cluster as the API servers' own writes show it, and since when each thing has been so."""

import asyncio
import math
from collections import defaultdict

from controller.simulation import names
from controller.simulation.documents import annotations_of, controller_of, dig, is_deleting, is_true

GROUP_KINDS = ("MachineDeployment", "MachineSet", "MachinePool")
_TEMPLATE_FIELDS = ("version", "failureDomain", "infrastructureRef", "bootstrap")


def now():
    return asyncio.get_running_loop().time()


def key_of(document):
    """As the log spells a group: `Kind/[namespace/]name`."""
    metadata = document["metadata"]
    return "/".join(filter(None, (document["kind"], metadata.get("namespace"), metadata["name"])))


def uid_of(document):
    return document["metadata"]["uid"]


def replicas_of(document):
    return dig(document, "spec.replicas", 0)


def is_healthy(machine):
    return is_true(machine, "Available") and not is_deleting(machine)


def is_paused_by_others(document):
    pause = annotations_of(document).get(names.PAUSED, "capstan")
    return pause != "capstan" or (
        document["kind"] == "Cluster" and bool(dig(document, "spec.paused"))
    )


class History:
    def __init__(self, cluster):
        self.cluster_key = f"Cluster/{cluster.namespace}/{cluster.cluster}"
        self._cluster = cluster.cluster
        self._objects = defaultdict(dict)
        self._began = {}
        self.departed = {}
        """By key: when it went, and the object as it last was."""
        self.cluster_api_lags = []
        """The seconds by which each fault that is in force may hold up Cluster API's watches."""

    def record(self, write):
        document = write.after or write.before
        key, kind = key_of(document), document["kind"]
        if write.after is None:
            del self._objects[kind][key]
            self.departed[key] = now(), document
            return
        self._objects[kind][key] = document
        if write.before is None:
            self._began[key, "exists"] = now()
            self.departed.pop(key, None)
        if kind == "Machine":
            self._note(key, "healthy", is_healthy(document))
            mark = annotations_of(document).get(names.DELETE_MACHINE, "capstan")
            self._note(key, "marked", mark != "capstan")
            self._note(key, "deleting", is_deleting(document))
        if kind in ("Cluster", "Machine", *GROUP_KINDS):
            self._note(key, "paused", is_paused_by_others(document))

    def _note(self, key, state, holds):
        if holds:
            self._began.setdefault((key, state), now())
        else:
            self._began.pop((key, state), None)

    def since(self, key, state):
        """When it began to exist, be healthy, deleting, paused or marked. Else infinity."""
        return self._began.get((key, state), math.inf)

    def get(self, key):
        return self._objects[key.partition("/")[0]].get(key)

    def all(self, kind):
        return list(self._objects[kind].values())

    def is_ours(self, document):
        return dig(document, "spec.clusterName") == self._cluster

    def owner_of(self, document):
        owner, namespace = controller_of(document), document["metadata"].get("namespace")
        return owner and self.get(f"{owner['kind']}/{namespace}/{owner['name']}")

    def group_of(self, document):
        """The topmost owner of a Machine or a set; a group is its own."""
        while owner := self.owner_of(document):
            document = owner
        return document if document["kind"] in GROUP_KINDS else None

    def groups(self):
        found = (each for kind in GROUP_KINDS for each in self.all(kind))
        return [each for each in found if self.is_ours(each) and not controller_of(each)]

    def sets_of(self, group):
        return [each for each in self.all("MachineSet") if self._is_in(each, group)]

    def machines_of(self, group):
        return [each for each in self.all("Machine") if self._is_in(each, group)]

    def _is_in(self, document, group):
        top = self.group_of(document)
        return top is not None and uid_of(top) == uid_of(group)

    def node_of(self, machine):
        return self.get(f"Node/{dig(machine, 'status.nodeRef.name')}")

    def machine_on(self, node_name):
        on_it = (m for m in self.all("Machine") if dig(m, "status.nodeRef.name") == node_name)
        return next(on_it, None)

    def is_outdated(self, machine_set):
        deployment = self.owner_of(machine_set)
        if deployment is None:
            return False
        wanted, actual = (dig(each, "spec.template.spec") for each in (deployment, machine_set))
        forced = machine_set["metadata"]["creationTimestamp"] < dig(
            deployment, "spec.rollout.after", ""
        )
        return forced or any(wanted.get(name) != actual.get(name) for name in _TEMPLATE_FIELDS)

    def is_split(self, group):
        return any(
            self.is_outdated(each) and (replicas_of(each) or dig(each, "status.replicas"))
            for each in self.sets_of(group)
        )

    def is_rolling(self, group):
        return dig(group, "spec.rollout.strategy.type") != "OnDelete" and self.is_split(group)

    def paused_since(self, document):
        """When someone else paused the object, anything that owns it, or its Cluster."""
        keys = [self.cluster_key]
        while document:
            keys.append(key_of(document))
            document = self.owner_of(document)
        return min(self.since(key, "paused") for key in keys)


def bounds_of(group):
    """None if the group is not to be autoscaled."""
    notes = annotations_of(group)
    try:
        return int(notes[names.MIN_SIZE]), int(notes[names.MAX_SIZE])
    except (KeyError, ValueError):
        return None
