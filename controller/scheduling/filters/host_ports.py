"""NodePorts."""

from dataclasses import dataclass

from controller.model.facts.pods import ANY_ADDRESS, HostPort
from controller.model.reason import Reason
from controller.model.reasons.fit import HostPortTaken
from controller.scheduling.filters.base import Filter, Gauge
from controller.scheduling.host import Host


@dataclass
class HostPorts(Filter):
    wanted: tuple[HostPort, ...]

    def allows(self, host: Host) -> bool:
        return self._first_taken(host) is None

    def misfit(self, host: Host) -> Reason | None:
        port = self._first_taken(host)
        return HostPortTaken(port) if port else None

    def gauges(self) -> list[Gauge]:
        return [Gauge(self.wanted, self.allows)]

    def _first_taken(self, host: Host) -> HostPort | None:
        for port in self.wanted:
            for other in host.ports():
                if _clash(port, other):
                    return port
        return None


def _clash(one: HostPort, other: HostPort) -> bool:
    return (one.port, one.protocol) == (other.port, other.protocol) and (
        one.address == other.address or ANY_ADDRESS in (one.address, other.address)
    )
