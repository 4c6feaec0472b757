"""What the nodes cost, and what consolidation makes of that. Every answer is the planner's own."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from controller.model.money import total
from controller.model.reason import Reason
from controller.planning.costs import costs_of
from controller.planning.disruption.prospects import prospect
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup
from controller.state.state import State


@dataclass(frozen=True, slots=True)
class NodesCost:
    hourly: float = 0
    """Of those that have a price."""
    priced: int = 0
    unpriced: int = 0

    @classmethod
    def sum(cls, parts: Iterable["NodesCost"]) -> "NodesCost":
        every = list(parts)
        return cls(
            total(each.hourly for each in every),
            sum(each.priced for each in every),
            sum(each.unpriced for each in every),
        )


@dataclass(frozen=True, slots=True)
class Savings:
    """What consolidation could save in the whole cluster, as last estimated."""

    hourly: float = 0
    evictions: int = 0
    assumed: bool = False


@dataclass(frozen=True, slots=True)
class NodePrice:
    price: float | Reason
    assumed: bool
    consolidates: bool


def group_cost(snapshot: ClusterSnapshot, group: NodeGroup) -> NodesCost:
    costs = costs_of(snapshot)
    prices = [costs.of_node(group, m.node, current=m.current) for m in group.members if m.node]
    known = [price for price in prices if not isinstance(price, Reason)]
    return NodesCost(total(known), len(known), len(prices) - len(known))


def cluster_cost(state: State, now: datetime) -> tuple[NodesCost, bool]:
    """Of the node groups, and whether the prices are assumed."""
    snapshot = ClusterSnapshot(state, state.ledger.settings, now)
    cost = NodesCost.sum(group_cost(snapshot, group) for group in snapshot.node_groups)
    return cost, costs_of(snapshot).assumed


def savings_of(state: State) -> Savings | None:
    """None if no search has ever found any, which it does not log."""
    estimates = state.ledger.consolidation.estimates.values()
    if not estimates:
        return None
    return Savings(
        total(each.saving for each in estimates),
        sum(each.evictions for each in estimates),
        any(each.assumed for each in estimates),
    )


def node_price(state: State, name: str, now: datetime) -> NodePrice | None:
    """None unless it is in a node group. The state may lack its bound pods."""
    snapshot = ClusterSnapshot(state, state.ledger.settings, now)
    group, member = snapshot.membership.get(name, (None, None))
    if not (group and member and member.node) or group not in snapshot.node_groups:
        return None
    costs = costs_of(snapshot)
    price = costs.of_node(group, member.node, current=member.current)
    return NodePrice(price, costs.assumed, group.settings.consolidate)


def node_prospect(state: State, name: str, now: datetime) -> Reason:
    """For a node that has a `node_price`. The state must have all its pods."""
    return prospect(ClusterSnapshot(state, state.ledger.settings, now), name)
