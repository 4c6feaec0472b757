"""Kubernetes quantities such as `250m`, `16Gi` and `1e3`, parsed without rounding."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_BINARY = {prefix + "i": 1024**power for power, prefix in enumerate("KMGTPE", start=1)}
_DECIMAL = {prefix: 1000**power for power, prefix in enumerate("kMGTPE", start=1)}
_SMALL = {prefix: Fraction(1, 1000**power) for power, prefix in enumerate("mun", start=1)}
_SCALES: dict[str, Fraction | int] = {"": 1, **_BINARY, **_DECIMAL, **_SMALL}

_NUMBER_AND_SUFFIX = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(.*)", re.DOTALL)
_EXPONENT = re.compile(r"[eE]([+-]?[0-9]+)")
_MISSPELT_UNIT = re.compile(r"([KMGTPE])I?B?")

# Far beyond any real resource, and small enough that exact arithmetic stays instant.
_MAX_LENGTH = 100
_MAX_EXPONENT = 100


class QuantityError(ValueError):
    """Text that is not a quantity. The message holds the value and the remedy."""

    def __init__(self, value: str, remedy: str) -> None:
        shown = value if len(value) <= 40 else value[:40] + "..."
        super().__init__(f"{shown!r} is not a quantity. {remedy}")
        self.remedy = remedy


def parse_quantity(text: str) -> Fraction:
    """The exact value of a quantity. Spaces around it are ignored."""
    stripped = text.strip()
    if len(stripped) > _MAX_LENGTH:
        raise QuantityError(text, f"Use at most {_MAX_LENGTH} characters.")
    match = _NUMBER_AND_SUFFIX.fullmatch(stripped)
    if match is None:
        raise QuantityError(text, "Write a number with an optional suffix, like 4, 500m or 16Gi.")
    number, suffix = match.groups()
    if suffix in _SCALES:
        return Fraction(number) * _SCALES[suffix]
    exponent = _EXPONENT.fullmatch(suffix)
    if exponent is None:
        raise QuantityError(text, _suffix_remedy(number, suffix.strip()))
    power = int(exponent[1])
    if abs(power) > _MAX_EXPONENT:
        raise QuantityError(text, f"Use an exponent from -{_MAX_EXPONENT} to {_MAX_EXPONENT}.")
    return Fraction(number) * Fraction(10) ** power


def _suffix_remedy(number: str, suffix: str) -> str:
    if suffix in _SCALES:
        return f"Write {number}{suffix}, without a space."
    if unit := _MISSPELT_UNIT.fullmatch(suffix.upper()):
        decimal = unit[1].replace("K", "k")
        return f"Write {number}{decimal} (powers of 1000) or {number}{unit[1]}i (powers of 1024)."
    return f"Use no suffix, or one of {', '.join([*_SMALL, *_DECIMAL, *_BINARY])}."


@lru_cache(maxsize=4096)
def amount(resource: str, text: str) -> int:
    """A quantity as the scheduler counts it: millicores for cpu, whole units for the rest.

    A fraction is rounded up, away from zero.
    """
    value = parse_quantity(text) * (1000 if resource == "cpu" else 1)
    return math.ceil(value) if value >= 0 else math.floor(value)


def format_amount(resource: str, amount: int) -> str:
    """A short quantity that means exactly this amount."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and _is_bytes(resource):
        exact = [
            f"{amount // scale}{suffix}"
            for suffix, scale in (*_BINARY.items(), *_DECIMAL.items())
            if amount % scale == 0
        ]
        if exact:
            return min(exact, key=lambda text: len(text.rstrip("i")))
    return str(amount)


def _is_bytes(resource: str) -> bool:
    return resource.startswith("hugepages-") or resource.endswith(("memory", "storage"))
