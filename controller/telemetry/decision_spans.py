"""A story as a trace. Times come from the log, so no span is held open across a restart."""

from collections.abc import Callable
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
from controller.model.events.scale_up import ReplicasWritten, ScaleUpAbandoned, ScaleUpDecided
from controller.telemetry.open_decisions import Story
from controller.telemetry.spans import Span

_ROOT_NAMES = {
    ScaleUpDecided: "scale-up",
    CapacityAdopted: "adopted-capacity",
    RemovalDecided: "removal",
}
_FAILURES = (PromiseBroken, ScaleUpAbandoned, RemovalAbandoned)
_SETBACKS = (*_FAILURES, RemovalHalted, RemovalStuck, DeletionStuck)
_MOST_SUBJECTS = 32


def root_span(trace_id: str, story: Story, end: datetime) -> Span:
    failures = (e.event.describe() for e in story.sequels if isinstance(e.event, _FAILURES))
    name, attributes = _ROOT_NAMES[type(story.intent)], _attributes(story, story.id, story.intent)
    return Span(trace_id, name, story.began, end, attributes, next(failures, ""), is_root=True)


def step_span(trace_id: str, story: Story, entry: Entry) -> Span:
    """The stretch of the story that this entry ends."""
    name, start = _stretch(story, entry)
    error = entry.event.describe() if isinstance(entry.event, _SETBACKS) else ""
    attributes = _attributes(story, entry.seq, entry.event)
    return Span(trace_id, name, start, entry.time, attributes, error)


def _stretch(story: Story, entry: Entry) -> tuple[str, datetime]:
    def since(marks: Callable[[Event], bool]) -> datetime:
        earlier = (e for e in reversed(story.sequels) if e.seq < entry.seq and marks(e.event))
        return next((e.time for e in earlier), story.decided)

    def last_step() -> datetime:
        return since(lambda event: isinstance(event, RemovalStepTaken | RemovalHalted))

    match entry.event:
        case ScaleUpDecided(pods=pods) if pods:
            return "pods-pending", story.began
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


def _attributes(story: Story, seq: int, event: Event) -> dict[str, str | int | tuple[str, ...]]:
    return {
        "capstan.decision": story.id,
        "capstan.seq": seq,
        "capstan.group": story.intent.group,
        "capstan.message": event.describe(),
        "capstan.subjects": event.subjects()[:_MOST_SUBJECTS],
    }
