"""The price ConfigMap to its fact. A malformed row costs only its own price."""

import csv
import math

from msgspec import field

from controller.model.facts.prices import Price, Prices
from controller.model.names import ON_DEMAND, SPOT
from controller.model.reasons.prices import MalformedPrices
from controller.observing.messages import truncate
from controller.observing.wire import ObjectMeta, RawJson, Wire, read

KEY = "prices.csv"
COLUMNS = ("instance-type", "capacity-type", "zone", "price")
MOST_ROWS = 2000
"""Every change of the ConfigMap is logged whole."""
MOST_MISTAKES = 10
_LONGEST_LINE = 500
_CAPACITY_TYPES = {"spot": SPOT, "on-demand": ON_DEMAND, "ondemand": ON_DEMAND}
_HEADER = f"Begin with the line {','.join(COLUMNS)}, and put commas between the values."


class _ConfigMap(Wire, frozen=True):
    metadata: ObjectMeta
    data: dict[str, str] = field(default_factory=dict)


def decode_prices(raw: RawJson) -> Prices:
    source = read(raw, _ConfigMap)
    text = source.data.get(KEY, "").removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
    lines = [
        (number, line)
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip(", \t") and not line.lstrip().startswith("#")
    ]
    if mistake := _unusable(lines):
        return Prices(source.metadata.key, mistakes=(mistake,))
    header, mistakes = _names(lines[0][1]), []
    amounts: dict[tuple[str, str, str], float | None] = {}
    for number, line in lines[1:]:
        cells = _cells(line)
        row = dict(zip(header, cells, strict=False))
        instance_type, capacity_type, zone, price = (row.get(name, "") for name in COLUMNS)
        capacity_type = _CAPACITY_TYPES.get(_normal(capacity_type), "")
        key, amount = (instance_type, capacity_type, zone), _amount(price)
        if len(cells) < len(header) or any(cells[len(header) :]) or not instance_type:
            advice = f"Give it the {len(header)} values of the header, with a decimal point."
        elif not capacity_type:
            advice = f"Write its capacity type as {SPOT} or {ON_DEMAND}."
        elif amount is None:
            advice = "Write its price as a number above 0, without a currency: 0.25."
        elif amounts.setdefault(key, amount) != amount:
            advice = "Remove it, or the earlier line for the same instances."
        else:
            continue
        amounts[key] = None
        mistakes.append(
            MalformedPrices(f"line {number} is no price: {truncate(line, 80)!r}", advice)
        )
    rows = tuple(Price(*key, amounts[key]) for key in sorted(amounts) if key[0] and key[1])
    return Prices(source.metadata.key, rows, tuple(mistakes[:MOST_MISTAKES]))


def _unusable(lines: list[tuple[int, str]]) -> MalformedPrices | None:
    if not lines:
        advice = "Put the prices under that key, as UTF-8."
        return MalformedPrices(f"its key {KEY} is missing or empty", advice)
    if len(lines) - 1 > MOST_ROWS:
        advice = f"List only the instance types of your groups, in at most {MOST_ROWS}."
        return MalformedPrices(f"it has {len(lines) - 1} rows", advice)
    for number, line in lines:
        if len(line) > _LONGEST_LINE:
            advice = f"Write one price to a line, in at most {_LONGEST_LINE}."
            return MalformedPrices(f"line {number} has {len(line)} characters", advice)
    header = lines[0][1]
    if missing := [name for name in COLUMNS if _names(header).count(name) != 1]:
        problem = f"its header {truncate(header, 80)!r} does not name {missing[0]} once"
        return MalformedPrices(problem, _HEADER)
    return None


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))]


def _names(header: str) -> list[str]:
    return [*map(_normal, _cells(header.rstrip(", \t")))]


def _normal(word: str) -> str:
    return word.lower().replace("_", "-").replace(" ", "-")


def _amount(text: str) -> float | None:
    """A job that could not get a price is apt to write 0."""
    try:
        amount = float(text)
    except ValueError:
        return None
    return amount if math.isfinite(amount) and 0 < amount <= 1e12 else None
