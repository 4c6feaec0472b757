"""What a list of events leaves out: what was open when it began, and the rollouts meanwhile."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from operator import attrgetter

from controller.audit.lookup import Lookup
from controller.audit.states import SeqRange, checkpointed_state, earliest_position, group_state_at
from controller.model.event import Entry, Fact, Gone
from controller.model.events.groups import GroupAssessed
from controller.model.events.removal import DeletionProgressed, DeletionStuck
from controller.model.events.scale_up import DuplicateSuppressed, ScaleUpDeclined
from controller.model.facts.groups import Group, group_subject
from controller.model.facts.machines import Machine, MachineSet
from controller.runtime.records import to_entry
from controller.state.state import State
from controller.status.groups import NOT_OURS
from controller.status.rollouts import Rollout, Rollouts
from store.query import LogQuery, has_subject
from store.reader import LogReader

MOST_PODS_TRACED = 100
"""Pods that wait together share one event, so this many pods cover most of those events."""


@dataclass(slots=True)
class HistoryContext:
    open: list[Entry] = field(default_factory=list)
    """The last event before `--since` of each scale-up, removal, blocker or wait still going on."""
    rollouts: list[Rollout] = field(default_factory=list)


def context_of(log: LogReader, query: LogQuery) -> HistoryContext:
    """Empty where retention has dropped the observations, or if the query names event types."""
    earliest, head = earliest_position(log), query.through or log.head.seq
    before = log.seq_at(query.since - timedelta(microseconds=1)) if query.since else 0
    through = min(log.seq_at(query.until), head) if query.until else head
    if query.types or through < earliest:
        return HistoryContext()
    still_open = _open_at(log, before) if before and before >= earliest else ()
    records = filter(None, map(log.get, sorted({*still_open})))
    wanted = query.subject_lists
    may_match = all(any(name.startswith(("group/", "node/")) for name in each) for each in wanted)
    rollouts = _rollouts(log, max(before, query.after, earliest), through) if may_match else ()
    return HistoryContext(
        [to_entry(each) for each in records if all(has_subject(each, names) for names in wanted)],
        [each for each in rollouts if all(_concerns(each, tuple(names)) for names in wanted)],
    )


def _open_at(log: LogReader, position: int) -> Iterator[int]:
    ledger = group_state_at(log, position).ledger
    if ledger.time is None:
        return
    lookup, latest = Lookup(log, position, ledger.time), list[Entry | None]()
    for key, record in ledger.growth.groups.items():
        yield from (promise.id for promise in record.promises)
        blocker = record.assessment and record.assessment.blocker
        if blocker and not isinstance(blocker, NOT_OURS):
            latest.append(lookup.last(group_subject(key), GroupAssessed))
    for removal in ledger.changes.removals.values():
        yield removal.id
        for victim in removal.victims:
            updates = DeletionProgressed, DeletionStuck
            latest.append(lookup.last(f"machine/{victim.machine}", *updates, after=removal.id))
    by_answer = {answer: pod for pod, answer in ledger.growth.answers.items()}
    for pod in [*by_answer.values()][:MOST_PODS_TRACED]:
        latest.append(lookup.last(f"pod/{pod}", ScaleUpDeclined, DuplicateSuppressed))
    yield from (entry.seq for entry in latest if entry)


def _rollouts(log: LogReader, after: int, through: int) -> list[Rollout]:
    """Only groups, sets and Machines are read, so the churn of pods costs nothing."""
    state = checkpointed_state(log, after, bound_pods=False)
    for _ in _apply_group_facts(log, state, SeqRange(state.ledger.position, after)):
        pass
    if (start := log.get(after) or log.get(after + 1)) is None:
        return []
    rollouts = Rollouts(state, start.time)
    for entry in _apply_group_facts(log, state, SeqRange(after, through)):
        rollouts.see(entry.event, entry.time)
    return rollouts.all


def _apply_group_facts(log: LogReader, state: State, span: SeqRange) -> Iterator[Entry]:
    """Yields each observation once the view has it."""
    query = LogQuery(after=span.after, through=span.through)
    facts = replace(query, types=[kind.__name__ for kind in (Group, MachineSet, Machine)])
    ends = replace(query, types=[Gone.__name__], subjects=["group/", "machine/"])
    for record in heapq.merge(log.query(facts), log.query(ends), key=attrgetter("seq")):
        entry = to_entry(record)
        if isinstance(entry.event, Gone):
            state.view.remove(entry.event.kind, entry.event.key)
        elif isinstance(entry.event, Fact):
            state.view.put(entry.event, entry.seq)
        yield entry


def _concerns(rollout: Rollout, names: tuple[str, ...]) -> bool:
    subjects = (group_subject(rollout.group), *(f"node/{node}" for node in rollout.replaced))
    prefixes = tuple(name for name in names if name.endswith("/"))
    return any(subject in names or subject.startswith(prefixes) for subject in subjects)
