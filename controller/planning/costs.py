"""What a node costs: by its group's annotation, by the price ConfigMap, or else by its size."""

from functools import cached_property

from controller.model import money
from controller.model.facts.groups import InfraTemplate
from controller.model.facts.nodes import Node
from controller.model.facts.prices import Prices
from controller.model.facts.selectors import Amounts
from controller.model.names import (
    GPU_RESOURCES,
    INSTANCE_TYPE_LABEL,
    INTERRUPTIBLE_LABEL,
    ON_DEMAND,
    SPOT,
    ZONE_LABEL,
)
from controller.model.reason import Reason
from controller.model.reasons.prices import InstanceTypeUnknown, NoPrice
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.templates.template import Template, templates_of

UNITS = 1_000_000
"""To the highest price of a group."""


def assumed_cost(amounts: Amounts) -> float:
    return (
        money.ASSUMED_PER_CORE * amounts.get("cpu", 0) / 1000
        + money.ASSUMED_PER_GIB * amounts.get("memory", 0) / 2**30
        + money.ASSUMED_PER_GPU * sum(amounts.get(name, 0) for name in GPU_RESOURCES)
    )


def costs_of(snapshot: ClusterSnapshot) -> "Costs":
    return snapshot.memo(Costs)


class Costs:
    """Prices and assumed costs are never compared: once one group has a price, all need one."""

    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self._view = snapshot.view
        self._groups = snapshot.node_groups
        self._templates = templates_of(snapshot)
        self._has_config_map = bool(snapshot.settings.price_config_map)
        is_annotated = any(group.spec.price is not None for group in self._groups)
        self.assumed = not (is_annotated or self._has_config_map)

    def of_group(self, group: NodeGroup) -> float | Reason:
        """Of its next node."""
        template = self._templates.of(group)
        if isinstance(template, Template):
            return self.of_node(group, template.node, current=True)
        return template if group.spec.price is None else group.spec.price

    def of_node(self, group: NodeGroup, node: Node, *, current: bool) -> float | Reason:
        """`current` says that the group's present infrastructure template describes it."""
        if self.assumed:
            return assumed_cost(node.capacity or node.allocatable)
        if group.spec.price is not None:
            return group.spec.price
        if not self._has_config_map:
            return NoPrice()
        infra = self._view.all(InfraTemplate).get(group.spec.infrastructure) if current else None
        instance_type = (infra and infra.instance_type) or node.labels.get(INSTANCE_TYPE_LABEL)
        if not instance_type:
            return InstanceTypeUnknown()
        is_spot = (infra and infra.spot) or INTERRUPTIBLE_LABEL in node.labels
        zone = node.labels.get(ZONE_LABEL, "")
        return self._look_up(instance_type, SPOT if is_spot else ON_DEMAND, zone)

    def in_units(self, price: float) -> int:
        """The planner works with whole numbers, which are the same in any currency."""
        return round(price / self._highest * UNITS)

    def in_money(self, units: int) -> float:
        return units / UNITS * self._highest

    def _look_up(self, instance_type: str, capacity_type: str, zone: str) -> float | NoPrice:
        by_zone = self._rows.get((instance_type, capacity_type), {})
        if zone in by_zone or "" in by_zone:
            amount = by_zone[zone if zone in by_zone else ""]
        else:
            # A node whose zone is not known yet may come in the dearest.
            amounts = [] if zone or None in by_zone.values() else filter(None, by_zone.values())
            amount = max(amounts, default=None)
        return NoPrice(instance_type, capacity_type, zone) if amount is None else amount

    @cached_property
    def _rows(self) -> dict[tuple[str, str], dict[str, float | None]]:
        rows: dict[tuple[str, str], dict[str, float | None]] = {}
        for prices in self._view.all(Prices).values():
            for row in prices.rows:
                rows.setdefault((row.instance_type, row.capacity_type), {})[row.zone] = row.amount
        return rows

    @cached_property
    def _highest(self) -> float:
        prices = (
            price for price in map(self.of_group, self._groups) if not isinstance(price, Reason)
        )
        return max(prices, default=0) or 1
