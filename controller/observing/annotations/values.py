"""Parsers for annotation values. Each gets trimmed text and raises `Unusable` with the remedy."""

import math
import re
from collections.abc import Callable
from datetime import timedelta

from controller.model.durations import DurationError, parse_duration
from controller.model.facts.selectors import Taint
from controller.model.quantities import QuantityError, amount

_MAX_INT32 = 2**31 - 1
_MEBIBYTE = 2**20
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")
_VALUE = re.compile(f"(?:{_NAME})?")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")


class Unusable(ValueError):
    """The message is a sentence that says what to write instead."""


def count(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,10}", text) or int(text) > _MAX_INT32:
        raise Unusable(f"Write a whole number from 0 to {_MAX_INT32}, like 3.")
    return int(text)


def _number(text: str, most: float, remedy: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise Unusable(remedy) from None
    if not (math.isfinite(number) and 0 <= number <= most):
        raise Unusable(remedy)
    return number


def fraction(text: str) -> float:
    return _number(text, 1, "Write a number from 0 to 1, like 0.5 for 50%.")


def price(text: str) -> float:
    return _number(text, 1e12, "Write a number that is not negative, without a currency: 0.25.")


def boolean(text: str) -> bool:
    if text.lower() in ("true", "t", "1"):
        return True
    if text.lower() in ("false", "f", "0"):
        return False
    raise Unusable("Write true or false.")


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise Unusable(f"Write {', '.join(choices[:-1])} or {choices[-1]}, not {text[:80]!r}.")

    return parse


def duration(text: str) -> timedelta:
    try:
        parsed = parse_duration(text)
    except DurationError as error:
        raise Unusable(error.remedy) from None
    if parsed < timedelta(0):
        raise Unusable("Write a duration that is not negative, like 10m.")
    return parsed


def _amount(resource: str, text: str) -> int:
    try:
        parsed = amount(resource, text)
    except QuantityError as error:
        raise Unusable(error.remedy) from None
    if not 0 <= parsed < 2**63:
        raise Unusable("Write a quantity from 0 to 7Ei.")
    if resource in ("memory", "ephemeral-storage") and 0 < parsed < _MEBIBYTE:
        raise Unusable(f"{text} is less than a mebibyte. Use the unit Mi or Gi, as in 512Mi.")
    return parsed


def quantity_of(resource: str) -> Callable[[str], int]:
    return lambda text: _amount(resource, text)


def items(text: str) -> tuple[str, ...]:
    """A list written in a YAML block may have line breaks in place of commas."""
    return tuple(filter(None, (item.strip() for item in re.split(r"[,\n]", text))))


def _key(text: str) -> str:
    if not _KEY.fullmatch(text):
        raise Unusable(f"{text[:80]!r} is not a valid key. Write one like example.com/name.")
    return text


def _value(text: str) -> str:
    if not _VALUE.fullmatch(text):
        raise Unusable(
            f"{text[:80]!r} is not a valid value. Use at most 63 letters, digits, dashes, "
            "underscores and dots, and put commas between entries."
        )
    return text


def _pairs(text: str, example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items(text):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals:
            raise Unusable(f"{item[:80]!r} has no equals sign. Write entries like {example}.")
        if pairs.setdefault(_key(key), value) != value:
            raise Unusable(f"{key} has two values. Keep one.")
    return pairs


def labels(text: str) -> dict[str, str]:
    return {key: _value(value) for key, value in _pairs(text, "pool=batch,disk=ssd").items()}


def zone_labels(text: str) -> dict[str, str | None]:
    """None stands for the name of the failure domain."""
    bare = dict.fromkeys(_key(item) for item in items(text) if "=" not in item)
    return {**bare, **labels(",".join(item for item in items(text) if "=" in item))}


def volume_limits(text: str) -> dict[str, int]:
    return {key: count(value) for key, value in _pairs(text, "ebs.csi.aws.com=25").items()}


def resources(text: str) -> dict[str, int]:
    pairs = _pairs(text, "cpu=100m,memory=1536Mi")
    for name in pairs:
        if name not in _NATIVE_RESOURCES and "/" not in name and not name.startswith("hugepages-"):
            raise Unusable(
                f"{name} is not a resource. Use {', '.join(_NATIVE_RESOURCES)}, hugepages-SIZE "
                "or an extended resource."
            )
    return {name: _amount(name, value) for name, value in pairs.items()}


def extended_resource(text: str) -> str:
    if "/" not in text or not _KEY.fullmatch(text):
        raise Unusable("Write the resource that pods request, like nvidia.com/gpu.")
    return text


def taints(text: str) -> tuple[Taint, ...]:
    return tuple(_taint(item) for item in items(text))


def _taint(item: str) -> Taint:
    pair, colon, effect = item.rpartition(":")
    if not colon:
        raise Unusable(f"{item[:80]!r} has no effect. Write taints like gpu=true:NoSchedule.")
    key, _, value = pair.partition("=")
    return Taint(_key(key.strip()), one_of(*_EFFECTS)(effect.strip()), _value(value.strip()))
