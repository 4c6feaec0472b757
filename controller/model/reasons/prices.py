"""What is amiss with prices, and how they have decided a purchase."""

from controller.model.money import Money, basis, figure
from controller.model.reason import Reason


class NoPrice(Reason):
    instance_type: str = ""
    capacity_type: str = ""
    zone: str = ""
    """These are set if the price ConfigMap was asked."""

    def explain(self) -> str:
        what = " ".join(filter(None, (self.capacity_type, self.instance_type)))
        missing = f" for {what}{f' in {self.zone}' if self.zone else ''}" if what else ""
        return f"it has no price{missing}, so it is chosen last and takes no part in consolidation"

    def remedy(self) -> str:
        annotation = "its capstan.cluster.x-k8s.io/price annotation"
        if self.instance_type:
            return f"Add a row to the price ConfigMap, or set {annotation}."
        return f"Set {annotation}."


class InstanceTypeUnknown(Reason):
    def explain(self) -> str:
        return "its instance type is unknown, so the price ConfigMap gives it no price"

    def remedy(self) -> str:
        return (
            "Add node.kubernetes.io/instance-type to its labels annotation, "
            "or set its capstan.cluster.x-k8s.io/price annotation."
        )


class PricesMissing(Reason):
    def explain(self) -> str:
        return "it does not exist, so only annotations give prices"

    def remedy(self) -> str:
        return "Create it, or remove --price-config-map."


class MalformedPrices(Reason):
    problem: str
    advice: str

    def explain(self) -> str:
        return self.problem

    def remedy(self) -> str:
        return self.advice


class NotInCheapestMix(Reason):
    price: Money
    assumed: bool

    def explain(self) -> str:
        cost = f"{figure(self.price)} an hour{basis(self.assumed)}"
        return f"the cheapest mix of nodes that was found, for {cost}, has none of it"
