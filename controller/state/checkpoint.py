"""The state as bytes, so that a start need not fold the whole log.

One line holds the ledger. Each further line holds a fact, as `type version seq json`.
"""

from functools import cache
from io import BytesIO

from pydantic import TypeAdapter

from controller.model.codec import UnreadableEvent, decode, encode
from controller.model.event import Fact
from controller.model.facts.pods import Pod
from controller.state.state import Ledger, State


@cache
def _ledger_adapter() -> TypeAdapter[Ledger]:
    return TypeAdapter(Ledger)


def dump_state(state: State) -> bytes:
    out = BytesIO()
    out.write(_ledger_adapter().dump_json(state.ledger) + b"\n")
    for fact in state.view.facts():
        seq = state.view.unbound_at.get(fact.key, 0) if isinstance(fact, Pod) else 0
        out.write(
            b"%s %d %d %s\n" % (type(fact).__name__.encode(), fact.version, seq, encode(fact))
        )
    return out.getvalue()


def load_state(body: bytes) -> State:
    lines = BytesIO(body)
    try:
        state = State(_ledger_adapter().validate_json(lines.readline()))
        for line in lines:
            type_name, version, seq, fields = line.split(b" ", 3)
            fact = decode(type_name.decode(), int(version), fields)
            if not isinstance(fact, Fact):
                raise UnreadableEvent(f"a checkpoint holds a {type(fact).__name__}, not a fact")
            state.view.put(fact, int(seq))
    except UnreadableEvent:
        raise
    except (ValueError, KeyError):
        raise UnreadableEvent("a checkpoint is malformed") from None
    return state
