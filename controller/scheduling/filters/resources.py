"""NodeResourcesFit."""

from collections.abc import Iterable, Iterator
from functools import partial

from controller.model.facts.selectors import Amounts
from controller.model.reason import Reason
from controller.model.reasons.fit import DISK, LoadUnknown, NotEnough, ResourceNotListed
from controller.scheduling.filters.base import Filter, Gauge
from controller.scheduling.host import Host, Hosts
from controller.state.view import View


def _free(resource: str, host: Host) -> int:
    return host.free.get(resource, 0)


class Resources(Filter):
    def __init__(self, requests: Amounts, view: View) -> None:
        self._needs = tuple(item for item in sorted(requests.items()) if item[1] > 0)
        self._unreadable = view.unreadable_by_node

    def misfit(self, host: Host) -> Reason | None:
        short = [item for item in self._needs if host.free.get(item[0], 0) < item[1]]
        allocatable = host.node.allocatable
        if not short:
            unreadable = self._unreadable[host.name]
            return LoadUnknown(min(unreadable)) if unreadable else None
        # The most conclusive first: a device that is not there, a shortage, an unknown disk size.
        resource, requested = min(
            short, key=lambda item: 1 if item[0] in allocatable else 2 if item[0] == DISK else 0
        )
        if resource not in allocatable:
            return ResourceNotListed(resource, requested)
        return NotEnough(resource, requested, host.free[resource], allocatable[resource])

    def gauges(self) -> list[Gauge]:
        return [Gauge(name, partial(_free, name), amount) for name, amount in self._needs]

    def roomy(self, hosts: Hosts, names: Iterable[str]) -> Iterator[Host]:
        """The hosts that pass. This is the innermost loop of planning."""
        needs = self._needs
        for name in names:
            host = hosts[name]
            free = host.free
            for resource, amount in needs:
                if free.get(resource, 0) < amount:
                    break
            else:
                if host.guise and not self._unreadable[name]:
                    yield host

    def room(self, host: Host, at_most: int) -> int:
        """For how many such pods."""
        return min([at_most, *(host.free.get(name, 0) // amount for name, amount in self._needs)])
