"""Why a removal may not begin or go on, and what a deletion waits for."""

from controller.model.prose import counted, listed
from controller.model.reason import Reason


class MarkNotAcknowledged(Reason):
    machine: str

    def explain(self) -> str:
        return f"the pool's provider did not acknowledge our mark on Machine {self.machine}"

    def remedy(self) -> str:
        return (
            "Check that the provider is running. If it does not copy delete-machine to its own "
            "object for the Machine, take provider-honours-marks off the pool."
        )


class PermissionMissing(Reason):
    verb: str
    api_group: str
    resource: str
    namespace: str

    def explain(self) -> str:
        where = f" in namespace {self.namespace}" if self.namespace else ""
        return f"we may not {self.verb} {self.resource}{where}"

    def remedy(self) -> str:
        return (
            f'Add this rule to Capstan\'s role: {{apiGroups: ["{self.api_group}"], '
            f'resources: ["{self.resource}"], verbs: ["{self.verb}"]}}.'
        )


class SplitNeedsNewerClusterApi(Reason):
    def explain(self) -> str:
        return "the group is rolling out, and Cluster API before 1.9 does not acknowledge a pause"

    def remedy(self) -> str:
        return "Let the rollout finish, or upgrade Cluster API."


class MarkedBySomeoneElse(Reason):
    machine: str

    def explain(self) -> str:
        return f"Machine {self.machine} has a delete-machine annotation, and might go instead"

    def remedy(self) -> str:
        return "Remove that annotation, or delete that Machine."


class DeletedBySomeoneElse(Reason):
    def explain(self) -> str:
        return "someone else deleted it first, so the decrement is not ours to make"


class HoldLost(Reason):
    def explain(self) -> str:
        return "our hooks or our mark are no longer on it"


class VictimChanged(Reason):
    change: str

    def explain(self) -> str:
        return f"since the decision, {self.change}"


class PodArrived(Reason):
    pod: str
    node: str

    def explain(self) -> str:
        return f"the decision made no room for pod {self.pod}, which is now on node {self.node}"


class EvictionFailed(Reason):
    pod: str
    message: str

    def explain(self) -> str:
        return f"pod {self.pod} could not be evicted in time: {self.message}"

    def remedy(self) -> str:
        return "Look at the pod and its PodDisruptionBudget, or raise --max-pod-eviction-time."


class WaitedInVain(Reason):
    awaited: str
    seconds: int

    def explain(self) -> str:
        return f"we waited {counted(self.seconds, 'second')} for {self.awaited}"

    def remedy(self) -> str:
        return "Check that the API servers and Cluster API's manager are running and keeping up."


class ShuttingDown(Reason):
    def explain(self) -> str:
        return "Capstan is stopping"


class LogWasUnwritable(Reason):
    def explain(self) -> str:
        return "the log could not be written meanwhile"


class WaitingForHooks(Reason):
    phase: str
    hooks: tuple[str, ...]

    def explain(self) -> str:
        return f"it waits for the hook {listed(self.hooks)}"

    def remedy(self) -> str:
        return "Have the hook's owner remove its annotation from the Machine."

    def gist(self) -> tuple[str, ...]:
        return (self.code, *self.hooks)


class WaitingForDrain(Reason):
    pods: tuple[str, ...]
    budgets: tuple[str, ...]
    """The PodDisruptionBudgets of those pods that allow no eviction."""
    message: str

    def explain(self) -> str:
        pods = f", and waits for pod {listed(self.pods)}" if self.pods else ""
        budgets = f"; budget {listed(self.budgets)} allows no eviction" if self.budgets else ""
        return f"Cluster API drains its node{pods}{budgets}"

    def remedy(self) -> str:
        return "Let those pods go, or give the group a drain timeout."

    def gist(self) -> tuple[str, ...]:
        return (self.code, *self.budgets)


class InDeletionPhase(Reason):
    phase: str
    message: str

    def explain(self) -> str:
        if not self.phase:
            return "Cluster API has not said how far it is"
        return f"Cluster API reports {self.phase}{': ' if self.message else ''}{self.message}"

    def gist(self) -> tuple[str, ...]:
        return (self.code, self.phase)
