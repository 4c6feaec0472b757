"""One decision in full: its evidence, what was rejected, each step, and how it ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime, timedelta
from typing import Any

from controller.audit.errors import AuditError
from controller.audit.lookup import Lookup
from controller.audit.replacements import whole_story
from controller.model.durations import format_duration
from controller.model.event import Entry, Event
from controller.model.events.faults import SetAside
from controller.model.events.lifecycle import ControllerStarted
from controller.model.events.promises import (
    CapacityAdopted,
    NodeArrived,
    PromiseBroken,
    PromiseReduced,
)
from controller.model.events.removal import (
    MachineRemoved,
    RemovalAbandoned,
    RemovalDecided,
    RemovalStepTaken,
    Victim,
    VictimSpared,
)
from controller.model.events.replacement import ReplacementDecided, ReplacementUndone
from controller.model.events.scale_up import (
    Load,
    PendingPod,
    ReplicasWritten,
    ScaleUpAbandoned,
    ScaleUpDecided,
)
from controller.model.events.traces import ChoreFinished
from controller.model.prose import counted, moment
from controller.model.quantities import format_amount
from controller.model.reason import Reason
from controller.model.reasons.scale_up import NoGroupCanHelp
from controller.model.settings import Settings
from controller.model.settings.section import flag_name
from controller.runtime.records import to_entry
from store.reader import LogReader

UNDER_WAY = "under way"
_DRY_RUN = "none, since this was a dry run"
_AMOUNTS = ("requests", "capacity", "allocatable", "reserved")


@dataclass(frozen=True, slots=True)
class DecisionStory:
    entry: Entry
    steps: list[Entry]
    """Every event of the decision that `entry` is, or belongs to."""
    outcome: str


def story_of(log: LogReader, seq: int) -> DecisionStory:
    record = log.get(seq) if 0 < seq <= log.head.seq else None
    if record is None:
        why = f"it ends at #{log.head.seq}" if seq > log.head.seq else "it was dropped or cut off"
        raise AuditError(f"the log has no event #{seq}: {why}. 'capstan history' lists the IDs.")
    lookup = Lookup(log, log.head.seq, record.time)
    steps = steps_of(lookup, record.decision) if record.decision else []
    return DecisionStory(to_entry(record), steps, outcome_of(steps))


def steps_of(lookup: Lookup, decision: int) -> list[Entry]:
    """A decision's events, and last whatever cut it short, which is no event of its own."""
    story = whole_story(lookup, decision)
    if not outcome_of(story).startswith(UNDER_WAY):
        return story
    later = [*lookup.newest(None, SetAside, ControllerStarted, after=decision)]
    return story + [entry for entry in reversed(later) if _cuts_short(entry.event, story)][:1]


def _cuts_short(event: Event, story: Sequence[Entry]) -> bool:
    intent, events = story[0].event, [entry.event for entry in story]
    is_written = any(isinstance(each, ReplicasWritten) for each in events)
    if isinstance(intent, CapacityAdopted) or (isinstance(intent, ScaleUpDecided) and is_written):
        return False  # Only a promise is left, which its own events end.
    if isinstance(event, SetAside):
        return event.kind == "cluster" or event.intent in {entry.seq for entry in story}
    is_left_to_cluster_api = isinstance(intent, RemovalDecided) and _is_released(events)
    is_dry_run = isinstance(event, ControllerStarted) and event.settings.dry_run
    return is_dry_run and not is_left_to_cluster_api


def _is_released(events: Sequence[Event]) -> bool:
    return any(isinstance(each, RemovalStepTaken) and each.next_step is None for each in events)


def outcome_of(story: Sequence[Entry]) -> str:
    """A clause on where a decision stands; empty if nothing follows from one of its kind."""
    match story[-1].event if story else None:
        case SetAside(reason=reason):
            return f"given up, because {reason.explain()}"
        case ControllerStarted():
            return "given up, because Capstan was restarted as a dry run"
    match story[0].event if story else None:
        case ScaleUpDecided(dry_run=True) | RemovalDecided(dry_run=True):
            return _DRY_RUN
        case ReplacementDecided() as plan:
            return _replacement_outcome(story, plan)
        case ScaleUpDecided(nodes=nodes):
            return _promise_outcome(story, len(nodes))
        case CapacityAdopted(machines=machines, vacancies=vacancies):
            return _promise_outcome(story, len(machines) + vacancies)
        case RemovalDecided() as intent:
            return _removal_outcome(story, intent)
    return next((e.event.describe() for e in story if isinstance(e.event, ChoreFinished)), "")


def took(start: datetime, end: datetime) -> str:
    return format_duration(timedelta(seconds=max(round((end - start).total_seconds()), 0)))


def _promise_outcome(story: Sequence[Entry], promised: int) -> str:
    arrivals = [entry for entry in story if isinstance(entry.event, NodeArrived)]
    delivered = f"{len(arrivals)} of {counted(promised, 'node')} became usable"
    if len(arrivals) >= promised > 0:
        return f"{counted(promised, 'node')} usable after {took(story[0].time, arrivals[-1].time)}"
    for entry in story:
        after = took(story[0].time, entry.time)
        match entry.event:
            case ScaleUpAbandoned(reason=reason):
                return f"abandoned, because {reason.explain()}"
            case PromiseBroken(cause=cause):
                return f"failed after {after}, because {cause.explain()}; {delivered}"
    reductions = [e.event for e in story if isinstance(e.event, PromiseReduced)]
    if reductions and len(arrivals) + sum(each.vacancies for each in reductions) >= promised:
        return f"called off, because {reductions[-1].reason.explain()}; {delivered}"
    return f"{UNDER_WAY}; so far {delivered}"


def _removal_outcome(story: Sequence[Entry], intent: RemovalDecided) -> str:
    events = [entry.event for entry in story]
    if given_up := next((each for each in events if isinstance(each, RemovalAbandoned)), None):
        return f"abandoned, because {given_up.reason.explain()}"
    removed = sum(isinstance(each, MachineRemoved) for each in events)
    spared = sum(isinstance(each, VictimSpared) for each in events)
    if not _is_released(events) or removed + spared < len(intent.victims):
        return f"{UNDER_WAY}; so far {removed} of {counted(len(intent.victims), 'Machine')} gone"
    done = [f"{counted(removed, 'Machine')} gone"] if intent.victims else []
    done += [f"{spared} spared"] if spared else []
    done += [f"{counted(intent.vacancies, 'empty slot')} taken back"] if intent.vacancies else []
    return f"{', '.join(done)} after {took(story[0].time, story[-1].time)}"


def _replacement_outcome(story: Sequence[Entry], plan: ReplacementDecided) -> str:
    """`story` includes the events of its scale-ups and removals."""
    events = [entry.event for entry in story]
    launches = [each for each in events if isinstance(each, ScaleUpDecided)]
    if plan.dry_run or any(each.dry_run for each in launches):
        return _DRY_RUN
    new, old = sum(len(each.nodes) for each in launches), len(plan.victims)
    arrived = [entry for entry in story if isinstance(entry.event, NodeArrived)]
    removed = [entry for entry in story if isinstance(entry.event, MachineRemoved)]
    counts = [f"{len(arrived)} of {counted(new, 'new node')} usable"] if new else []
    counts += [f"{len(removed)} of {counted(old, 'old node')} gone"] if old else []
    progress = " and ".join(counts) or "no node asked for"
    for entry in story:
        if isinstance(entry.event, ReplacementUndone | RemovalAbandoned):
            after, reason = took(story[0].time, entry.time), entry.event.reason.explain()
            return f"given up after {after}, with {progress}, because {reason}"
    ends, wanted = (removed, old) if old else (arrived, new)
    if ends and len(ends) >= wanted:
        return f"done after {took(story[0].time, ends[-1].time)}, with {progress}"
    return f"{UNDER_WAY}; so far {progress}"


def with_remedy(reason: Reason) -> str:
    return f"{reason.explain()}. {reason.remedy()}".rstrip()


def rejected_by(event: Event) -> list[str]:
    if isinstance(event, ScaleUpDecided):
        return [*map(with_remedy, event.rejected)]
    reason = getattr(event, "reason", None)
    return [*map(with_remedy, reason.groups)] if isinstance(reason, NoGroupCanHelp) else []


def evidence_of(event: Event) -> dict[str, list[str]]:
    """Each field that is set, as lines. It needs no change when an event gains a field."""
    found = {name: _lines(name, value) for name, value in _parts(event).items()}
    found.pop("rejected", None)
    return {name.replace("_", " "): lines for name, lines in found.items() if lines}


def _parts(value: Any) -> dict[str, Any]:
    named = fields(value) if is_dataclass(value) else ()
    return {field.name: getattr(value, field.name) for field in named}


def _lines(name: str, value: Any) -> list[str]:
    match value:
        case None | False | "":
            return []
        case Settings():
            changed = value.model_dump(mode="json", exclude_defaults=True)
            return [f"{flag_name(field)}={_text(item)}" for field, item in changed.items()]
        case RemovalDecided():
            # As a replacement plans it. Where the pods go is settled when its turn comes.
            return [victim.name for victim in value.victims]
        case Victim():
            moves = [f"- {move.pod} to {move.destination or 'nowhere'}" for move in value.moves]
            return [f"{value.name}, Machine {value.machine}: {value.motive.explain()}", *moves]
        case tuple() if value and isinstance(value[0], tuple):
            return [f"{number}: {_text(item)}" for number, item in enumerate(value, 1)]
        case tuple():
            return [line for item in value for line in _lines(name, item)]
        case Mapping() if name in _AMOUNTS:
            return [amounts_text(value)] if value else []
    return [text] if (text := _text(value)) else []


def amounts_text(amounts: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={format_amount(name, amount)}" for name, amount in amounts.items())


def _text(value: Any) -> str:
    match value:
        case NoGroupCanHelp() if value.groups:
            return "no group can help"
        case Reason():
            return with_remedy(value) if value.remedy() else value.explain()
        case PendingPod():
            return f"{value.key}, seen pending in #{value.observed}"
        case Load():
            return f"{counted(value.count, 'pod')} of shape {value.shape}"
        case bool():
            return str(value).lower()
        case datetime():
            return moment(value)
        case Mapping():
            return ", ".join(f"{key}={_text(item)}" for key, item in value.items())
        case tuple() | list():
            return ", ".join(map(_text, value))
    if not is_dataclass(value) or type(value).__str__ is not object.__str__:
        return f"{value:.3g}" if isinstance(value, float) else str(value)
    parts = {name: ", ".join(_lines(name, part)) for name, part in _parts(value).items()}
    return "; ".join(f"{name.replace('_', ' ')} {text}" for name, text in parts.items() if text)
