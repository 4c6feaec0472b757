"""The cheapest mix of nodes for a set of pods, by arithmetic.

This is the cutting-stock problem, solved by sequential value correction. Each pod has a value, at
first what it would cost among its own kind. The node that holds the most value for its price is
bought, as often as there are pods for it, until none is left. Pods that ended up on poorly used
nodes then gain in value, and so get the first choice in the next round.
"""

import math
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from controller.planning.scale_up.estimate import less
from controller.scheduling.scoring import Vector

ROUNDS = 6
MOST_WORK = 150_000
WORK_PER_POD = 100
"""Counted in kinds of pod that are weighed against a node. A large order has more to save."""
MANY_PODS = 500
MANY_NODES = 100
ABOUT_AS_CHEAP = 1.01


class Wanted(NamedTuple):
    needs: Vector
    pods: int
    types: Container[int]
    """The indexes of the node types that suit them."""
    most_per_node: int


class NodeType(NamedTuple):
    price: int
    free: Vector
    most: int


class Purchase(NamedTuple):
    type: int
    pods: tuple[tuple[int, int], ...]
    """By index in `wanted`: how many go on the node."""


def cheapest_mix(wanted: Sequence[Wanted], types: Sequence[NodeType]) -> list[Purchase] | None:
    """None if it finds no nodes for some pod, or none within its limit on work."""
    packer, best = _Packer(wanted, types), None
    for _ in range(ROUNDS):
        if (mix := packer.pack()) is None:
            break
        best = min(best or mix, mix, key=packer.rank)
        packer.revalue(mix)
    return best


def better_than(
    first: list[Purchase], wanted: Sequence[Wanted], types: Sequence[NodeType]
) -> list[Purchase] | None:
    """What costs less once the scheduler has had its way, or None if nothing does."""
    mix, price = cheapest_mix(wanted, types), _price(first, types)
    rivals = [mix] if mix and _price(mix, types) < price else []
    if len(first) >= MANY_NODES:
        larger = _on_larger_nodes(wanted, types, than=price // len(first))
        rivals += (nodes for nodes in larger if _price(nodes, types) <= price * ABOUT_AS_CHEAP)
    if not rivals:
        return None
    best = min(first, *rivals, key=lambda nodes: _likely_price(nodes, wanted, types))
    return None if best is first else best


def _on_larger_nodes(
    wanted: Sequence[Wanted], types: Sequence[NodeType], than: int
) -> Iterator[list[Purchase]]:
    """Each of one size. The scheduler leaves a gap on every node, so fewer nodes waste less."""
    for size in dict.fromkeys(each.free for each in types if each.price > than):
        only = [each if each.free == size else each._replace(most=0) for each in types]
        if nodes := _Packer(wanted, only).pack():
            yield nodes


def _price(nodes: list[Purchase], types: Sequence[NodeType]) -> int:
    return sum(types[node.type].price for node in nodes)


def _likely_price(
    nodes: list[Purchase], wanted: Sequence[Wanted], types: Sequence[NodeType]
) -> int:
    """The scheduler fills each node as it arrives, in the order of `wanted`.

    A pod that it leaves over needs another node, and has to wait for it. That counts as twice the
    price.
    """
    ascending = sorted((types[node.type].price, node.type) for node in nodes)
    price = _price(nodes, types)
    for arrivals in (ascending, ascending[::-1]):
        _, left = _fill_in_turn(wanted, types, [index for _, index in arrivals])
        if left:
            price += _price(_Packer(left, types).pack() or nodes, types)
    return price


def first_part(
    mix: list[Purchase], wanted: Sequence[Wanted], types: Sequence[NodeType]
) -> list[Purchase] | None:
    """As many nodes of a mix for more pods as these need. None if they are too few."""
    nodes, left = _fill_in_turn(wanted, types, [node.type for node in mix])
    return None if left else nodes


def _fill_in_turn(
    wanted: Sequence[Wanted], types: Sequence[NodeType], arrivals: list[int]
) -> tuple[list[Purchase], list[Wanted]]:
    """Each node takes what it can, in the order of `wanted`. Also gives the pods that are left."""
    nodes, left = [], {kind: each.pods for kind, each in enumerate(wanted)}
    for index in arrivals:
        free, taken = types[index].free, []
        for kind, pods in left.items():
            each = wanted[kind]
            room = (have // need for have, need in zip(free, each.needs, strict=True) if need)
            if index in each.types and (count := min(pods, each.most_per_node, *room)) > 0:
                free, left[kind] = less(free, each.needs, count), pods - count
                taken.append((kind, count))
        nodes += [Purchase(index, tuple(taken))] if taken else []
        left = {kind: pods for kind, pods in left.items() if pods}
    return nodes, [wanted[kind]._replace(pods=pods) for kind, pods in left.items()]


class _Packer:
    def __init__(self, wanted: Sequence[Wanted], types: Sequence[NodeType]) -> None:
        self._wanted = wanted
        self._types = types
        self._work = max(MOST_WORK, WORK_PER_POD * sum(each.pods for each in wanted))
        self._values = [self._cost_among_its_kind(each) for each in wanted]

    def rank(self, mix: list[Purchase]) -> tuple[int, int]:
        return _price(mix, self._types), len(mix)

    def pack(self) -> list[Purchase] | None:
        left = [each.pods for each in self._wanted]
        stock = [each.most for each in self._types]
        mix: list[Purchase] = []
        finished: list[list[Purchase]] = []
        worth = dict.fromkeys(range(len(stock)), math.inf)
        while any(left) and self._work > 0:
            self._work -= len(left) * len(stock) // 8
            if not (nodes := self._contenders(left, stock, worth)):
                break
            # The best value for money can leave a remnant that costs more than a larger node would.
            remaining = sum(left)
            finished += ([*mix, n] for n in nodes if sum(c for _, c in n.pods) == remaining)
            node = max(nodes, key=lambda each: worth[each.type])
            # The last copy is chosen afresh, for the same reason.
            copies = max(
                1, min(stock[node.type], *(left[k] // count - 1 for k, count in node.pods))
            )
            for kind, count in node.pods:
                left[kind] -= count * copies
            stock[node.type] -= copies
            mix += [node] * copies
        return min(finished, key=self.rank, default=None)

    def revalue(self, mix: list[Purchase]) -> None:
        """Moves each value halfway to the share of its nodes' price that the pod has borne."""
        paid = [0] * len(self._wanted)
        for node in mix:
            value = self._value(node)
            for kind, count in node.pods:
                paid[kind] += count * self._values[kind] * self._price(node) // value
        shares = zip(self._values, paid, self._wanted, strict=True)
        self._values = [(value + total // each.pods) // 2 + 1 for value, total, each in shares]

    def _contenders(
        self, left: list[int], stock: list[int], worth: dict[int, float]
    ) -> list[Purchase]:
        """A node of each type, whose value for its price is noted in `worth`.

        Among many pods, a type that was worth less than the best one is now is not filled again.
        """
        nodes, best = [], 0.0
        for index in sorted(worth, key=lambda index: -worth[index]):
            if stock[index] > 0 and (worth[index] > best or sum(left) < MANY_PODS):
                nodes.append(node := self._fill(index, left))
                worth[index] = self._value(node) / self._price(node)
                best = max(best, worth[index])
        return sorted(node for node in nodes if node.pods)

    def _fill(self, index: int, left: list[int]) -> Purchase:
        """Each time takes the pod that adds the most value for the scarcest room that it uses."""
        free, taken = self._types[index].free, dict[int, int]()
        wanted, values = self._wanted, self._values
        kinds = [k for k, each in enumerate(wanted) if left[k] and index in each.types]
        while kinds:
            self._work -= len(kinds)
            best, best_score, fitting = -1, (0.0, 0.0), []
            for kind in kinds:
                share = _share(wanted[kind].needs, free)
                if share <= 1 and taken.get(kind, 0) < min(left[kind], wanted[kind].most_per_node):
                    fitting.append(kind)
                    # Of pods that are about as good, the largest: small ones fill the gaps later.
                    score = values[kind] / share * (1 + share / 8), share
                    if score > best_score:
                        best, best_score = kind, score
            if fitting:
                count = min(left[best], wanted[best].most_per_node) - taken.get(best, 0)
                # Small pods go in several at a time, up to a quarter of the room.
                count = min(count, max(1, int(1 / best_score[1] / 4)))
                taken[best] = taken.get(best, 0) + count
                free = less(free, wanted[best].needs, count)
            kinds = fitting
        return Purchase(index, tuple(taken.items()))

    def _value(self, node: Purchase) -> int:
        return sum(self._values[kind] * count for kind, count in node.pods)

    def _price(self, node: Purchase) -> int:
        return self._types[node.type].price + 1

    def _cost_among_its_kind(self, pods: Wanted) -> int:
        suited = (each for index, each in enumerate(self._types) if index in pods.types)
        shares = (
            (each, max(_share(pods.needs, each.free), 1 / pods.most_per_node)) for each in suited
        )
        return 1 + min((int(each.price * share) for each, share in shares if share <= 1), default=0)


def _share(needs: Vector, free: Vector) -> float:
    """Of the resource of which it takes the most. Above 1 if it does not fit."""
    return max(
        (need / have if have > 0 else 2 for need, have in zip(needs, free, strict=True) if need),
        default=1e-9,
    )
