"""The prices of instances."""

from dataclasses import dataclass

from controller.model.event import Fact
from controller.model.money import Money
from controller.model.prose import counted
from controller.model.reason import Reason


@dataclass(frozen=True, slots=True)
class Price:
    instance_type: str
    capacity_type: str
    zone: str
    """Empty for every zone that has no row of its own."""
    amount: Money | None
    """None if it is malformed, so that no other row stands in for it."""


@dataclass(frozen=True, slots=True)
class Prices(Fact):
    """The ConfigMap of --price-config-map, keyed by `namespace/name`."""

    rows: tuple[Price, ...] = ()
    mistakes: tuple[Reason, ...] = ()

    def describe(self) -> str:
        count = counted(sum(row.amount is not None for row in self.rows), "price")
        return "; ".join([f"{self.key} has {count}", *(each.explain() for each in self.mistakes)])
