"""The in-memory API server, with named connections that a test can make fail."""

import math
from collections.abc import Callable, Sequence
from random import Random

from controller.kube.api import Json, Resource
from controller.model.clock import Clock
from controller.simulation.documents import key_of
from controller.simulation.kinds import CORE_KINDS, PROVIDER_KINDS
from controller.simulation.server.connection import BOOKMARK_SECONDS
from controller.simulation.server.storage import Table, Write
from tests.simulator.connection import FaultyConnection, FullRegistry


class ApiServer:
    """Serves the built-in kinds, Cluster API and the simulated provider."""

    def __init__(
        self,
        clock: Clock,
        *,
        seed: int | str = 0,
        cluster_api_versions: Sequence[str] = ("v1beta2", "v1beta1"),
    ) -> None:
        self._registry = FullRegistry(clock, Random(seed))
        self._connections: dict[str, FaultyConnection] = {}
        self._versions = dict.fromkeys((*CORE_KINDS, *PROVIDER_KINDS), cluster_api_versions)

    @property
    def history(self) -> Sequence[Write]:
        return self._registry.storage.history

    def subscribe(self, subscriber: Callable[[Write], None]) -> None:
        """Have each write reported as it happens, before any client can know of it."""
        self._registry.storage.subscribers.append(subscriber)

    def objects(self, resource: Resource) -> list[Json]:
        """What is stored right now, by namespace and name. Read-only."""
        return sorted(self._registry.table(resource).objects.values(), key=key_of)

    def client(self, name: str) -> FaultyConnection:
        """The connection of this name, opened on first use."""
        return self._connect(name, self._served_versions, BOOKMARK_SECONDS)

    def model_client(self, name: str) -> FaultyConnection:
        """A connection that always gets the stored versions, and costs nothing while idle."""
        return self._connect(name, lambda stored: (stored.version,), math.inf)

    def serve(self, resource: Resource, versions: Sequence[str] | None = None) -> None:
        """Add a kind, or change the versions that serve it. With none, it is not installed.

        The only conversion there is goes between v1beta2 and v1beta1.
        """
        self._registry.tables.setdefault((resource.group, resource.plural), Table(resource))
        stored = self._registry.table(resource).resource
        self._versions[stored] = (resource.version,) if versions is None else versions

    def compact(self) -> None:
        """Forget the past: resuming a watch or a list from before now gets a 410."""
        self._registry.compacted_revision = self._registry.storage.revision

    def _served_versions(self, stored: Resource) -> Sequence[str]:
        return self._versions.get(stored, (stored.version,))

    def _connect(
        self, name: str, versions: Callable[[Resource], Sequence[str]], bookmark_seconds: float
    ) -> FaultyConnection:
        if name not in self._connections:
            self._connections[name] = FaultyConnection(
                name, self._registry, versions, bookmark_seconds
            )
        return self._connections[name]
