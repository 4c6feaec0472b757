"""Runs every check on a log, and names the first bad event."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from controller.audit import states
from controller.audit.errors import AuditError
from controller.audit.passes import steps
from controller.audit.verify.demand import DemandCheck
from controller.audit.verify.intents import IntentChecks
from controller.model.codec import UnreadableEvent
from controller.model.event import Entry
from controller.runtime.records import to_entry
from controller.state.checkpoint import dump_state, load_state
from controller.state.state import State
from store.errors import StoreError
from store.reader import LogReader


@dataclass
class FailedCheck(Exception):
    check: str
    seq: int | None
    """The first bad event, or None if the damage is not in an event."""
    message: str


@dataclass(slots=True)
class VerifyResult:
    events: int
    """How many have sound links in their chains."""
    folded: int = 0
    """How many were also checked against the invariants."""
    checkpoints: int = 0
    """How many were found equal to the fold."""
    problem: FailedCheck | None = None


def verify(
    log: LogReader, *, build: str | None = None, progress: states.Progress = states.no_progress
) -> VerifyResult:
    """Reads the log twice, so `progress` counts up to twice its length.

    Of a checkpoint that a build other than `build` wrote, only the facts are compared.
    """
    head = log.head.seq
    chains = log.verify(progress)
    result, damage = VerifyResult(chains.events), chains.problem
    through = min(head, damage.seq - 1) if damage and damage.seq else head
    try:
        # Before a damaged part there may be an earlier fault, or nothing that can be read.
        with suppress(*((StoreError, AuditError) if damage else ())):
            _check_events(log, through, build, result, lambda seq: progress(head + seq))
    except FailedCheck as failed:
        result.problem = failed
    if damage and not result.problem:
        result.problem = FailedCheck("chain", damage.seq, damage.message)
    return result


def _check_events(
    log: LogReader, through: int, build: str | None, result: VerifyResult, progress: states.Progress
) -> None:
    span = replace(states.range_of(log), through=through)
    _check_readable(log, states.SeqRange(0, min(span.after, through)))
    try:
        state = states.state_at(log, span.after)
    except UnreadableEvent as error:
        raise FailedCheck("checkpoint", span.after, f"at event {span.after}, {error}") from None
    checkpoints = {position.seq for position in log.checkpoints()}
    try:
        for seq in _fold_checked(state, states.entries(log, span, progress)):
            result.folded += 1
            if seq in checkpoints and _compare_checkpoint(log, state, seq, build):
                result.checkpoints += 1
    except UnreadableEvent:
        _check_readable(log, states.SeqRange(state.ledger.position, through))
        raise


def _check_readable(log: LogReader, span: states.SeqRange) -> None:
    for record in log.read(span.after, span.through):
        try:
            to_entry(record)
        except UnreadableEvent as error:
            raise FailedCheck("format", record.seq, str(error)) from None


def _fold_checked(state: State, events: Iterator[Entry]) -> Iterator[int]:
    """Checks the invariants, and yields the number of each event as soon as it is folded."""
    intents, demand = IntentChecks(state), DemandCheck(state)
    for step in steps(events):
        for entry in step.entries:
            for check, message in intents.breaches(entry):
                name = f"event {entry.seq} ({type(entry.event).__name__})"
                raise FailedCheck(check, entry.seq, f"{name}: {message}")
            demand.see(entry.seq, entry.event)
            try:
                states.fold(state, entry)
            except AuditError as error:
                raise FailedCheck("fold", entry.seq, str(error)) from None
            yield entry.seq
        if found := demand.double_purchase(step):
            seq, message = found
            raise FailedCheck("demand", seq, f"event {seq} meets demand twice: {message}")


def _compare_checkpoint(log: LogReader, state: State, seq: int, build: str | None) -> bool:
    """Raises if it differs from `state`. False if retention has dropped it since we began."""
    checkpoint = log.latest_checkpoint(seq)
    if checkpoint is None or checkpoint.seq != seq:
        return False
    try:
        stored = load_state(checkpoint.body)
    except UnreadableEvent as error:
        raise FailedCheck("checkpoint", seq, f"at event {seq}, {error}") from None
    if build not in (None, stored.ledger.build):
        state.ledger = stored.ledger
    if dump_state(stored) != dump_state(state):
        message = f"the checkpoint at event {seq} differs from the fold of the events before it"
        raise FailedCheck("checkpoint", seq, message)
    return True
