"""NodePorts."""

from dataclasses import dataclass

from controller.model.facts.pods import ANY_ADDRESS, HostPort
from controller.model.reason import Reason
from controller.model.reasons.fit import HostPortTaken
from controller.scheduling.filters.base import Filter
from controller.scheduling.host import Host


@dataclass
class HostPorts(Filter):
    wanted: tuple[HostPort, ...]

    def misfit(self, host: Host) -> Reason | None:
        taken = host.ports()
        for port in self.wanted:
            if any(_clash(port, other) for other in taken):
                return HostPortTaken(port)
        return None


def _clash(one: HostPort, other: HostPort) -> bool:
    return (one.port, one.protocol) == (other.port, other.protocol) and (
        one.address == other.address or ANY_ADDRESS in (one.address, other.address)
    )
