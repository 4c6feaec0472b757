"""Where the picture of a group's next node came from, and what is wrong with it."""

from controller.model.prose import listed
from controller.model.reason import Reason

_DECLARE = "Set its capacity.cluster-autoscaler.kubernetes.io/cpu and /memory annotations."


class FromLiveNode(Reason):
    node: str

    def explain(self) -> str:
        return f"live node {self.node}"


class FromLearnedShape(Reason):
    node: str

    def explain(self) -> str:
        return f"what was learned from node {self.node}"


class FromDeclaration(Reason):
    def explain(self) -> str:
        return "what the group declares"


class FromFallbackNode(Reason):
    node: str

    def explain(self) -> str:
        return f"node {self.node}, which is cordoned or not ready, for want of a better one"


class NoTemplate(Reason):
    missing: tuple[str, ...]
    declared_only: bool
    infrastructure_error: str = ""

    def explain(self) -> str:
        nodes = "its template source is 'declared'" if self.declared_only else "no node shows it"
        error = f" ({self.infrastructure_error})" if self.infrastructure_error else ""
        missing = " and ".join(self.missing)
        return f"it does not declare the {missing} of a new node{error}, and {nodes}"

    def remedy(self) -> str:
        return _DECLARE


class DeclarationContradicted(Reason):
    node: str
    differences: tuple[str, ...]
    """Each as `label KEY`, `taint KEY` or the name of a resource that falls short."""

    def explain(self) -> str:
        differences = listed(self.differences, 6)
        return f"node {self.node} differs from what the group declares in {differences}"

    def remedy(self) -> str:
        return "Correct the group's capacity annotations, or use the template source 'auto'."


class NewNodeDidNotHelp(Reason):
    node: str
    cause: Reason

    def explain(self) -> str:
        return f"node {self.node} was added for such a pod and did not help: {self.cause.explain()}"

    def remedy(self) -> str:
        return "Correct what the group declares; any change to it allows another try."
