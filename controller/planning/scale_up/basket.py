"""The nodes that one pass has chosen so far, and the limits on more."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from controller.model.reason import Reason
from controller.planning.limits.sizes import headroom, size_blocker
from controller.planning.limits.totals import Allowance
from controller.planning.scale_up.binpacking import Placements
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.templates.template import Template


@dataclass(frozen=True)
class Seller:
    """A group that is free to grow."""

    group: NodeGroup
    template: Template
    overshoot: int
    """The replicas beyond the first node's that deleting Machines make necessary."""

    @cached_property
    def headroom(self) -> int:
        return headroom(self.group)


@dataclass(slots=True)
class Basket:
    allowance: Allowance
    nodes: dict[str, str] = field(default_factory=dict)
    """The group of each new node."""
    counts: Counter[str] = field(default_factory=Counter)
    placed: Placements = field(default_factory=dict)

    def machines_for_next(self, seller: Seller) -> int:
        return 1 if self.counts[seller.group.key] else 1 + seller.overshoot

    def refusal(self, seller: Seller) -> Reason | None:
        if self.counts[seller.group.key] >= seller.headroom:
            return size_blocker(seller.group)
        return self.allowance.blocker(seller.template, self.machines_for_next(seller))

    def room(self, seller: Seller) -> int:
        """For how many more nodes of a group that has no refusal."""
        headroom = seller.headroom - self.counts[seller.group.key]
        return self.allowance.room(seller.template, at_most=headroom)

    def add(self, seller: Seller, name: str) -> None:
        self.allowance.take(seller.template, self.machines_for_next(seller))
        self.nodes[name] = seller.group.key
        self.counts[seller.group.key] += 1
