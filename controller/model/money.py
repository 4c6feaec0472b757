"""Amounts of money, in the user's own currency."""

import math
from collections.abc import Iterable
from typing import Annotated

Money = Annotated[float, "money"]
"""For one hour. The annotation is how `export --redact` finds the amounts."""

ASSUMED_PER_CORE = 0.035
ASSUMED_PER_GIB = 0.004
ASSUMED_PER_GPU = 1.0
ASSUMPTION = (
    f"an assumed {ASSUMED_PER_CORE:g} a core, {ASSUMED_PER_GIB:g} a GiB "
    f"and {ASSUMED_PER_GPU:g} a GPU"
)
"""What is used while no group has a price. Whatever shows such a cost says this beside it."""


def total(amounts: Iterable[float]) -> float:
    """The same in every version of Python, and without the noise of binary fractions."""
    return float(f"{math.fsum(amounts):.12g}")


def figure(amount: float) -> str:
    return f"{amount:,.0f}" if abs(amount) >= 1000 else f"{amount:.4g}"


def basis(assumed: bool) -> str:
    """To end a clause that states costs."""
    return f" (at {ASSUMPTION})" if assumed else ""
