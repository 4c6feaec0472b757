"""What the filters have in common."""

from abc import ABC, abstractmethod

from controller.model.reason import Reason
from controller.scheduling.host import Host


class Filter(ABC):
    @abstractmethod
    def misfit(self, host: Host) -> Reason | None: ...

    def allows(self, host: Host) -> bool:
        """Filters that refuse thousands of nodes in a search answer without building a reason."""
        return self.misfit(host) is None
