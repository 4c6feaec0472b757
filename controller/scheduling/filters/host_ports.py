"""NodePorts."""

from dataclasses import dataclass

from controller.model.facts.pods import ANY_ADDRESS, HostPort
from controller.model.reason import Reason
from controller.model.reasons.fit import HostPortTaken
from controller.scheduling.filters.base import Filter, RoomCheck
from controller.scheduling.node_info import NodeInfo


@dataclass
class HostPorts(Filter):
    wanted: tuple[HostPort, ...]

    def allows(self, info: NodeInfo) -> bool:
        return self._first_taken(info) is None

    def blocker(self, info: NodeInfo) -> Reason | None:
        port = self._first_taken(info)
        return HostPortTaken(port) if port else None

    def room_checks(self) -> list[RoomCheck]:
        return [RoomCheck(self.wanted, self.allows)]

    def _first_taken(self, info: NodeInfo) -> HostPort | None:
        for port in self.wanted:
            for other in info.ports():
                if _clash(port, other):
                    return port
        return None


def _clash(one: HostPort, other: HostPort) -> bool:
    return (one.port, one.protocol) == (other.port, other.protocol) and (
        one.address == other.address or ANY_ADDRESS in (one.address, other.address)
    )
