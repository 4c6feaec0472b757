"""Label selectors, node selectors, taints and tolerations."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

Labels = Mapping[str, str]
Amounts = Mapping[str, int]
"""By resource name: millicores for cpu, whole units (bytes, devices, pods) for the rest."""


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                found, bound = _integer(value), _integer(self.values[0])
                if found is not None and bound is not None:
                    return found > bound if self.operator == "Gt" else found < bound
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {','.join(self.values)}".rstrip()


def _integer(text: str) -> int | None:
    """As Go reads an int64. Python's `int` would also take `1_0`, which is a valid label value."""
    if re.fullmatch(r"[+-]?[0-9]{1,63}", text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None


@dataclass(frozen=True, slots=True)
class Selector:
    """All requirements must hold, so one with none matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels) -> bool:
        return self.unmet(labels) is None

    def unmet(self, labels: Labels) -> Requirement | None:
        for requirement in self.requirements:
            if not requirement.matches(labels):
                return requirement
        return None

    def __str__(self) -> str:
        return ", ".join(map(str, self.requirements)) or "any labels"


EVERYTHING = Selector()
NODE_NAME_FIELD = "metadata.name"


@dataclass(frozen=True, slots=True)
class NodeTerm:
    """One alternative of a node affinity. Unlike a Selector, an empty one matches nothing."""

    labels: Selector = Selector()
    fields: Selector = Selector()

    def matches(self, name: str, labels: Labels) -> bool:
        if not self.fields.requirements:
            return bool(self.labels.requirements) and self.labels.matches(labels)
        return self.fields.matches({NODE_NAME_FIELD: name}) and self.labels.matches(labels)


@dataclass(frozen=True, slots=True)
class PodTerm:
    """The pods that a rule is about, and the node label whose values are its domains."""

    topology_key: str
    selector: Selector | None
    """None matches no pod."""
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    """Adds to `namespaces`."""


@dataclass(frozen=True, slots=True)
class Spread:
    """A topology spread constraint with `whenUnsatisfiable: DoNotSchedule`."""

    term: PodTerm
    max_skew: int = 1
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    effect: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


@dataclass(frozen=True, slots=True)
class Toleration:
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            # Unlike a label's value, these may have no plus sign and no leading zero.
            is_canonical = all(str(_integer(text)) == text for text in (self.value, taint.value))
            comparison = Requirement(taint.key, self.operator, (self.value,))
            return is_canonical and comparison.matches({taint.key: taint.value})
        return self.operator == "Exists" or self.value == taint.value
