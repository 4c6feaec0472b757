"""Label and field selectors, evaluated on plain JSON."""

import re
from collections.abc import Callable, Mapping

from controller.kube.api import Json, Query, status_error
from controller.simulation.documents import dig, labels_of

_TERM_SEPARATOR = re.compile(r",(?![^()]*\))")
_SET_TERM = re.compile(r"([\w./-]+)\s+(in|notin)\s*\(([^()]*)\)")
_EQUALITY_TERM = re.compile(r"([\w./-]+)\s*(==|=|!=)\s*([\w./:-]*)")
_EXISTENCE_TERM = re.compile(r"(!?)\s*([\w./-]+)")


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    """Whether a LabelSelector matches. An empty one matches everything."""
    for key, value in (selector.get("matchLabels") or {}).items():
        if labels.get(key) != value:
            return False
    return all(_holds(term, labels) for term in selector.get("matchExpressions") or ())


def query_filter(query: Query) -> Callable[[Json], bool]:
    on_labels = _parse(query.label_selector)
    on_fields = _parse(query.field_selector)

    def matches(document: Json) -> bool:
        if query.namespace and document["metadata"].get("namespace") != query.namespace:
            return False
        for term in on_fields:
            if not _holds(term, {term["key"]: str(dig(document, term["key"], ""))}):
                return False
        return all(_holds(term, labels_of(document)) for term in on_labels)

    return matches


def _holds(term: Json, values: Mapping[str, str]) -> bool:
    if term["operator"] in ("Exists", "DoesNotExist"):
        return bool((term["key"] in values) == (term["operator"] == "Exists"))
    return bool((values.get(term["key"]) in term["values"]) == (term["operator"] == "In"))


def _parse(selector: str) -> list[Json]:
    return [_parse_term(term.strip()) for term in _TERM_SEPARATOR.split(selector) if selector]


def _parse_term(term: str) -> Json:
    if found := _SET_TERM.fullmatch(term):
        values = [value.strip() for value in found[3].split(",")]
        operator = "In" if found[2] == "in" else "NotIn"
        return {"key": found[1], "operator": operator, "values": values}
    if found := _EQUALITY_TERM.fullmatch(term):
        operator = "NotIn" if found[2] == "!=" else "In"
        return {"key": found[1], "operator": operator, "values": [found[3]]}
    if found := _EXISTENCE_TERM.fullmatch(term):
        return {"key": found[2], "operator": "DoesNotExist" if found[1] else "Exists"}
    raise status_error(400, f"unable to parse requirement: {term!r}")
