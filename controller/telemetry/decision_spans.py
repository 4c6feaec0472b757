"""A decision as a trace. Times come from the log, so no span is held open across a restart."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime

from controller.model.event import Entry, Event
from controller.model.events.promises import (
    CapacityAdopted,
    MachineAwaited,
    NodeArrived,
    PromiseBroken,
)
from controller.model.events.removal import (
    DeletionStuck,
    MachineRemoved,
    RemovalAbandoned,
    RemovalDecided,
    RemovalHalted,
    RemovalStepTaken,
    RemovalStuck,
)
from controller.model.events.replacement import ReplacementDecided, ReplacementUndone
from controller.model.events.scale_up import ReplicasWritten, ScaleUpAbandoned, ScaleUpDecided
from controller.telemetry.open_decisions import OpenDecision
from controller.telemetry.spans import Span

_ROOT_NAMES = {
    ScaleUpDecided: "scale-up",
    CapacityAdopted: "adopted-capacity",
    RemovalDecided: "removal",
    ReplacementDecided: "replacement",
}
_FAILURES = (PromiseBroken, ScaleUpAbandoned, RemovalAbandoned, ReplacementUndone)
_SETBACKS = (*_FAILURES, RemovalHalted, RemovalStuck, DeletionStuck)
_MOST_SUBJECTS = 32


def closing_spans(
    trace_of: Callable[[int], str], decision: OpenDecision, end: datetime
) -> Iterator[Span]:
    """The root of its trace. A part of a replacement is a step in that one's trace too."""
    root = _root_span(trace_of(decision.id), decision, end)
    yield root
    if (whole := decision.replacement) and whole.id != decision.id:
        yield replace(root, trace_id=trace_of(whole.id), is_root=False)


def _root_span(trace_id: str, decision: OpenDecision, end: datetime) -> Span:
    failures = (e.event.describe() for e in decision.sequels if isinstance(e.event, _FAILURES))
    name = _ROOT_NAMES[type(decision.intent)]
    attributes = _attributes(decision, decision.id, decision.intent)
    is_undone = isinstance(decision.intent, ReplacementDecided) and decision.is_undone
    error = next(failures, "The replacement was given up" if is_undone else "")
    return Span(trace_id, name, decision.began, end, attributes, error, is_root=True)


def step_span(trace_id: str, decision: OpenDecision, entry: Entry) -> Span:
    """The step of the decision that ends with this entry."""
    name, start = _name_and_start(decision, entry)
    error = entry.event.describe() if isinstance(entry.event, _SETBACKS) else ""
    attributes = _attributes(decision, entry.seq, entry.event)
    return Span(trace_id, name, start, entry.time, attributes, error)


def _name_and_start(decision: OpenDecision, entry: Entry) -> tuple[str, datetime]:
    def since(marks: Callable[[Event], bool]) -> datetime:
        earlier = (e for e in reversed(decision.sequels) if e.seq < entry.seq and marks(e.event))
        return next((e.time for e in earlier), decision.decided)

    def last_step() -> datetime:
        return since(lambda event: isinstance(event, RemovalStepTaken | RemovalHalted))

    match entry.event:
        case ScaleUpDecided(pods=pods) if pods:
            return "pods-pending", decision.began
        case ReplicasWritten() | ScaleUpAbandoned():
            return "write-replicas", last_step()
        case MachineAwaited():
            return "create-machine", since(lambda event: isinstance(event, ReplicasWritten))
        case NodeArrived(machine=machine):
            return "start-node", since(
                lambda event: isinstance(event, MachineAwaited) and event.machine == machine
            )
        case RemovalStepTaken(step=step) | RemovalHalted(step=step):
            return step.value, last_step()
        case RemovalAbandoned():
            return "undo", last_step()
        case MachineRemoved():
            return "machine-deletion", last_step()
    return type(entry.event).__name__, entry.time


def _attributes(
    decision: OpenDecision, seq: int, event: Event
) -> dict[str, str | int | tuple[str, ...]]:
    intent, whole = decision.intent, decision.replacement
    group = ",".join(intent.groups) if isinstance(intent, ReplacementDecided) else intent.group
    return {
        **({"capstan.replacement": whole.id} if whole else {}),
        "capstan.decision": decision.id,
        "capstan.seq": seq,
        "capstan.group": group,
        "capstan.message": event.describe(),
        "capstan.subjects": event.subjects()[:_MOST_SUBJECTS],
    }
