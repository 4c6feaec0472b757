"""The price of the cheapest fractional mix of types that covers all cores, memory and GPUs.

That is a linear program. Its dual gives each resource a price, such that no type is worth more than
it costs, and the bound is the most that the demand is worth at any corner of those prices.
"""

from functools import cache
from itertools import combinations

_ROUNDING = 1e-9


def bound(demand, types) -> float:
    """In dollars an hour. Some type must have GPUs if a pod asks for them."""
    totals = [
        sum(size.cpu_millis * count for size, count in demand.items()) / 1000,
        sum(size.memory_mib * count for size, count in demand.items()) / 1024,
        sum(size.gpus * count for size, count in demand.items()),
    ]
    return max(_worth(totals, prices) for prices in _corners(types))


@cache
def _corners(types):
    limits = [(each.cores, each.gib, each.gpus, each.price) for each in types]
    # No price is negative.
    limits += [(-1, 0, 0, 0), (0, -1, 0, 0), (0, 0, -1, 0)]
    return [
        prices
        for prices in filter(None, map(_solve, combinations(limits, 3)))
        if all(_worth(amounts, prices) <= most + _ROUNDING for *amounts, most in limits)
    ]


def _worth(amounts, prices):
    return sum(amount * price for amount, price in zip(amounts, prices, strict=True))


def _solve(equations):
    """By Cramer's rule."""
    x, y, z, right = zip(*equations, strict=True)
    if not (divisor := _determinant(x, y, z)):
        return None
    return [_determinant(*each) / divisor for each in ((right, y, z), (x, right, z), (x, y, right))]


def _determinant(a, b, c):
    return sum(a[i] * (b[i - 2] * c[i - 1] - b[i - 1] * c[i - 2]) for i in range(3))
