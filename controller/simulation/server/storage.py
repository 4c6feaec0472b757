"""Versioned objects and the record of every change to them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from controller.kube.api import Json, Ref, Resource
from controller.model.clock import Clock
from controller.simulation.documents import Key, controller_of, key_of, ref_of


@dataclass(frozen=True, slots=True)
class Write:
    """One change, with the object in its stored version. Treat both documents as read-only."""

    revision: int
    at: datetime
    client: str
    verb: str
    ref: Ref
    before: Json | None
    after: Json | None


class Table:
    """The objects of one kind."""

    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        self.objects: dict[Key, Json] = {}
        self.watchers: list[Callable[[Write], None]] = []


class Storage:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._dependents: defaultdict[str, dict[Ref, None]] = defaultdict(dict)
        self.history: list[Write] = []
        self.subscribers: list[Callable[[Write], None]] = []
        self.revision = 1

    def since(self, revision: int) -> list[Write]:
        missed = max(self.revision - revision, 0)
        return self.history[max(len(self.history) - missed, 0) :]

    def snapshot(self, table: Table, revision: int) -> dict[Key, Json]:
        """The table as it was at a revision."""
        objects = dict(table.objects)
        for write in reversed(self.since(revision)):
            if write.ref.resource is table.resource:
                key = (write.ref.namespace or "", write.ref.name)
                objects.pop(key, None)
                if write.before:
                    objects[key] = write.before
        return objects

    def dependents(self, owner: Json) -> list[Ref]:
        return list(self._dependents.pop(owner["metadata"]["uid"], ()))

    def put(self, table: Table, document: Json, client: str, verb: str) -> Json:
        before = table.objects.get(key_of(document))
        after = table.objects[key_of(document)] = at_revision(document, self.revision + 1)
        self._record(table, client, verb, ref_of(table.resource, after), before, after)
        return after

    def remove(self, table: Table, document: Json, client: str, verb: str) -> None:
        before = table.objects.pop(key_of(document))
        self._record(table, client, verb, ref_of(table.resource, before), before, None)

    def _record(
        self,
        table: Table,
        client: str,
        verb: str,
        ref: Ref,
        before: Json | None,
        after: Json | None,
    ) -> None:
        if before and (owner := controller_of(before)):
            self._dependents[owner["uid"]].pop(ref, None)
        if after and (owner := controller_of(after)):
            self._dependents[owner["uid"]][ref] = None
        self.revision += 1
        write = Write(self.revision, self._clock.now(), client, verb, ref, before, after)
        self.history.append(write)
        for notify in (*table.watchers, *self.subscribers):
            notify(write)


def at_revision(document: Json, revision: int) -> Json:
    return {**document, "metadata": {**document["metadata"], "resourceVersion": str(revision)}}
