"""What the filters have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from controller.model.reason import Reason
from controller.scheduling.host import Host


class Gauge(NamedTuple):
    """Something that a pod needs of a node, and that placing other pods never adds to."""

    key: Hashable
    """Equal for gauges that read the same on every node."""
    room: Callable[[Host], int]
    need: int = 1


class Filter(ABC):
    @abstractmethod
    def misfit(self, host: Host) -> Reason | None: ...

    def allows(self, host: Host) -> bool:
        """Filters that refuse thousands of nodes in a search answer without building a reason."""
        return self.misfit(host) is None

    def gauges(self) -> Sequence[Gauge]:
        """They let a search skip nodes. A filter that placing a pod can relax must have one."""
        return ()
