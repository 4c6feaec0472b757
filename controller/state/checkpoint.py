"""The state as bytes, so that a start need not fold the whole log.

One line holds the ledger. Each further line holds a fact, as `type version seq json`.
"""

import re
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from itertools import chain
from typing import TypeVar

from pydantic import TypeAdapter

from controller.model.codec import UnreadableEvent, decode, encode
from controller.model.event import Fact
from controller.model.facts.pods import Pod
from controller.model.upgrades import NewerFormat, upgrade_ledger
from controller.model.validation import validated
from controller.state.state import Ledger, State

F = TypeVar("F", bound=Fact)

FACTS_PER_PIECE = 500
MOST_VALUES = 8_000_000


@cache
def _ledger_adapter() -> TypeAdapter[Ledger]:
    return TypeAdapter(Ledger)


def dump_state(state: State) -> bytes:
    return b"".join(dump_in_pieces(state))


def dump_in_pieces(state: State) -> Iterator[bytes]:
    """Of the state as it is at this call, however it changes while the pieces are taken."""
    ledger = _ledger_adapter().dump_json(state.ledger) + b"\n"
    facts, unbound_at = [*state.view.facts()], dict(state.view.unbound_at)

    def line(fact: Fact) -> bytes:
        seq = unbound_at.get(fact.key, 0) if isinstance(fact, Pod) else 0
        return b"%s %d %d %s\n" % (type(fact).__name__.encode(), fact.version, seq, encode(fact))

    pieces = (
        b"".join(map(line, facts[start : start + FACTS_PER_PIECE]))
        for start in range(0, len(facts), FACTS_PER_PIECE)
    )
    return chain([ledger], pieces)


def load_state(body: bytes) -> State:
    *_, state = load_in_pieces(body)
    return state


def load_in_pieces(body: bytes) -> Iterator[State]:
    """Yields the state as it fills, so that the caller can pause. The last one is complete."""
    lines = _lines(body)
    try:
        state = State(validated(_ledger_adapter(), upgrade_ledger(next(lines, b""))))
        for count, line in enumerate(lines, 1):
            type_name, version, seq, fields = line.split(b" ", 3)
            fact = decode(type_name.decode(), int(version), fields)
            if not isinstance(fact, Fact):
                raise UnreadableEvent(f"a checkpoint holds a {type(fact).__name__}, not a fact")
            state.view.put(fact, int(seq))
            if count % FACTS_PER_PIECE == 0:
                yield state
    except UnreadableEvent:
        raise
    except NewerFormat as error:
        raise UnreadableEvent(str(error)) from None
    except (ValueError, KeyError, RecursionError):
        raise UnreadableEvent("a checkpoint is malformed") from None
    yield state


def without_bound_pods(body: bytes) -> bytes:
    """Pods with a node are most of a checkpoint, and the only pods whose `seq` is 0."""
    return re.sub(rb"\nPod [0-9]+ 0 .*", b"", body)


def load_ledger(body: bytes) -> Ledger:
    return load_state(next(_lines(body), b"")).ledger


def _lines(body: bytes) -> Iterator[bytes]:
    """A few kilobytes of a log can inflate to more values than there is memory to parse."""
    for line in BytesIO(body):
        if len(line) > MOST_VALUES and sum(map(line.count, b",[{")) > MOST_VALUES:
            raise UnreadableEvent(f"a checkpoint has a line of more than {MOST_VALUES:,} values")
        yield line


def find_facts(body: bytes, kind: type[F], ending: str) -> list[F]:
    """The facts whose key is `ending`, or ends in a slash and that. Only they are decoded."""
    name, wanted = kind.__name__.encode(), ending.encode(errors="replace") + b'"'
    found = []
    at = body.find(b"\n" + name + b" ")
    while at >= 0 and (at := body.find(wanted, at)) >= 0:
        start, at = body.rfind(b"\n", 0, at) + 1, body.find(b"\n", at)
        if line := re.fullmatch(name + rb" ([0-9]{1,9}) [0-9]+ (.*)", body[start:at]):
            fact = decode(kind.__name__, int(line[1]), line[2])
            if isinstance(fact, kind) and f"/{fact.key}".endswith(f"/{ending}"):
                found.append(fact)
    return found
