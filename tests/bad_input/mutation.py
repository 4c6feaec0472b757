"""Edits to any part of a JSON document, with the values that programs tend to choke on."""

import json
from copy import deepcopy

from hypothesis import strategies as st

AWKWARD_TEXT = (
    "",
    "/",
    "a/",
    "\0",
    "\ud800",
    "\x1b[2J\u202e\n",
    "é" * 600,
    "x" * 5000,
    "0",
    "-1",
    "2147483647",
    "9" * 99,
    "1e100",
    "1n",
    "NaN",
    "999999999%",
    "2562047h",
    "0001-01-01T00:00:00+23:59",
    "9999-12-31T23:59:59-23:59",
)
AWKWARD_NUMBERS = (0, -1, 2**31 - 1, 2**63 - 1, -(2**63), 10**400, 0.5, 1e308, float("nan"))

_texts = st.sampled_from(AWKWARD_TEXT) | st.text(st.characters(exclude_categories=()))
_numbers = st.sampled_from(AWKWARD_NUMBERS) | st.integers()
any_json = st.recursive(
    st.none() | st.booleans() | _numbers | _texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_texts, inner, max_size=3),
    max_leaves=5,
)


def like(value):
    """Mostly of the same type, since that is what gets past a decoder."""
    if isinstance(value, bool):
        return st.just(not value) | any_json
    if isinstance(value, int | str):
        same = _texts if isinstance(value, str) else _numbers
        return st.integers(0, 3).flatmap(lambda lot: same if lot < 3 else any_json)
    return st.sampled_from([None, type(value)()]) | any_json


def paths(value, path=()):
    """Of every part but the whole."""
    parts = value.items() if isinstance(value, dict) else ()
    for step, part in enumerate(value) if isinstance(value, list) else parts:
        yield (*path, step)
        yield from paths(part, (*path, step))


def at(document, path):
    for step in path:
        document = document[step]
    return document


def edited(document, path, value):
    copy = deepcopy(document)
    at(copy, path[:-1])[path[-1]] = value
    return copy


@st.composite
def mutants(draw, document):
    path = draw(st.sampled_from(list(paths(document))))
    return edited(document, path, draw(like(at(document, path))))


def encoded(document) -> bytes:
    """Unlike msgspec, this writes lone surrogates and NaN."""
    return json.dumps(document).encode()
