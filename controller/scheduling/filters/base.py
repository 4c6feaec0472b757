"""What the filters have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from controller.model.reason import Reason
from controller.scheduling.node_info import NodeInfo


class RoomCheck(NamedTuple):
    """Something that a pod needs of a node, and that placing other pods never adds to."""

    key: Hashable
    """Equal for checks that find the same room on every node."""
    room: Callable[[NodeInfo], int]
    need: int = 1


class Filter(ABC):
    @abstractmethod
    def blocker(self, info: NodeInfo) -> Reason | None:
        """Why the pod cannot run on the node, or None if it can."""

    def allows(self, info: NodeInfo) -> bool:
        """Filters that refuse thousands of nodes in a search answer without building a reason."""
        return self.blocker(info) is None

    def room_checks(self) -> Sequence[RoomCheck]:
        """They let a search skip nodes. A filter that placing a pod can relax must have one."""
        return ()
