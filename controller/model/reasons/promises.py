"""What promised capacity is waiting for, and why a promise ends without it."""

from controller.model.prose import listed
from controller.model.reason import Reason


class NoMachineYet(Reason):
    error: str = ""

    def explain(self) -> str:
        return f"Cluster API has not created the Machine{': ' if self.error else ''}{self.error}"


class NoNodeYet(Reason):
    progress: str = ""

    def explain(self) -> str:
        return f"the Machine has no node{': ' if self.progress else ''}{self.progress}"


class MachineFailed(Reason):
    message: str

    def explain(self) -> str:
        return f"the Machine failed: {self.message}"


class ProviderRefused(Reason):
    message: str

    def explain(self) -> str:
        return f"the provider cannot create the instance: {self.message}"

    def remedy(self) -> str:
        return "Look at the conditions of the Machine's infrastructure object."


class NodeLost(Reason):
    node: str

    def explain(self) -> str:
        return f"node {self.node} has been deleted while its Machine still exists"


class NodeNotReady(Reason):
    node: str

    def explain(self) -> str:
        return f"node {self.node} is not ready"


class NodeStartedCordoned(Reason):
    node: str

    def explain(self) -> str:
        return f"node {self.node} is cordoned"


class StartupTaintPresent(Reason):
    node: str
    taint: str

    def explain(self) -> str:
        return f"node {self.node} still has the startup taint {self.taint}"


class ResourceNotAdvertised(Reason):
    node: str
    resource: str

    def explain(self) -> str:
        return f"node {self.node} does not offer {self.resource} yet"


class LabelNotSetYet(Reason):
    node: str
    label: str

    def explain(self) -> str:
        return f"node {self.node} does not have the label {self.label} yet"


class UpdatingInPlace(Reason):
    machine: str

    def explain(self) -> str:
        return f"Machine {self.machine} is being updated in place"


class HeldByPreflight(Reason):
    message: str

    def explain(self) -> str:
        return f"a preflight check of Cluster API holds the Machine back: {self.message}"


class SlotBlocked(Reason):
    machines: tuple[str, ...]

    def explain(self) -> str:
        return f"Cluster API creates no Machine until {listed(self.machines)} has been deleted"

    def remedy(self) -> str:
        return "Let the deletion finish."


class SlotOvertaken(Reason):
    def explain(self) -> str:
        return "the group has grown past its deleting Machines, and no pod needs their replacements"


class TimedOut(Reason):
    waiting_for: Reason

    def explain(self) -> str:
        return f"a new node was not usable in time: {self.waiting_for.explain()}"

    def remedy(self) -> str:
        return "Look at the Machine's provider, or raise --max-node-provision-time."


class NoLongerRequested(Reason):
    replicas: int
    manager: str

    def explain(self) -> str:
        setter = f", as set by {self.manager!r}," if self.manager else ""
        return f"replicas of {self.replicas}{setter} ask for no more Machines"


class DryRunLapsed(Reason):
    def explain(self) -> str:
        return "this is a dry run, so nothing was requested"


class Superseded(Reason):
    replicas: int
    manager: str

    def explain(self) -> str:
        setter = f", as set by {self.manager!r}" if self.manager else ""
        return f"the group changed before we wrote; it has {self.replicas} replicas{setter}"


class GroupVanished(Reason):
    def explain(self) -> str:
        return "the group was deleted before we wrote"


class IntentTooOld(Reason):
    def explain(self) -> str:
        return "the decision grew too old to act on without looking again"


class WriteRejected(Reason):
    status: int
    message: str

    def explain(self) -> str:
        return f"the API server did not accept our write: {self.message}"

    def remedy(self) -> str:
        return "Run `capstan check` to see which rule to add." if self.status == 403 else ""
