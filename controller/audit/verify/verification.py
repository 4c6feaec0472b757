"""Runs every check on a log, and names the first bad event."""

from contextlib import suppress
from dataclasses import dataclass, replace

from controller.audit.errors import AuditError
from controller.audit.passes import FoldStep, steps
from controller.audit.states import (
    Progress,
    SeqRange,
    entries,
    fold,
    no_progress,
    range_of,
    state_at,
)
from controller.audit.verify.demand import DemandCheck
from controller.audit.verify.intents import IntentChecks
from controller.model.codec import UnreadableEvent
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
    log: LogReader, *, build: str | None = None, progress: Progress = no_progress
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
    log: LogReader, through: int, build: str | None, result: VerifyResult, progress: Progress
) -> None:
    span = replace(range_of(log), through=through)
    _check_readable(log, SeqRange(0, min(span.after, through)))
    try:
        state = state_at(log, span.after)
    except UnreadableEvent as error:
        raise FailedCheck("checkpoint", span.after, f"at event {span.after}, {error}") from None
    checked = _CheckedFold(log, state, build, result)
    try:
        for step in steps(entries(log, span, progress)):
            checked.check(step)
    except UnreadableEvent:
        _check_readable(log, SeqRange(state.ledger.position, through))
        raise


def _check_readable(log: LogReader, span: SeqRange) -> None:
    for record in log.read(span.after, span.through):
        try:
            to_entry(record)
        except UnreadableEvent as error:
            raise FailedCheck("format", record.seq, str(error)) from None


class _CheckedFold:
    def __init__(
        self, log: LogReader, state: State, build: str | None, result: VerifyResult
    ) -> None:
        self._log = log
        self._state = state
        self._build = build
        self._result = result
        self._intents, self._demand = IntentChecks(state), DemandCheck(state)
        self._checkpoints = {position.seq for position in log.checkpoints()}

    def check(self, step: FoldStep) -> None:
        for entry in step.entries:
            for check, message in self._intents.breaches(entry):
                name = f"event {entry.seq} ({type(entry.event).__name__})"
                raise FailedCheck(check, entry.seq, f"{name}: {message}")
            self._demand.see(entry.seq, entry.event)
            try:
                fold(self._state, entry)
            except AuditError as error:
                raise FailedCheck("fold", entry.seq, str(error)) from None
            self._result.folded += 1
            if entry.seq in self._checkpoints:
                self._compare_checkpoint(entry.seq)
        if found := self._demand.double_purchase(step):
            seq, message = found
            raise FailedCheck("demand", seq, f"event {seq} meets demand twice: {message}")

    def _compare_checkpoint(self, seq: int) -> None:
        checkpoint = self._log.latest_checkpoint(seq)
        if checkpoint is None or checkpoint.seq != seq:
            return  # Retention has dropped it since we began.
        try:
            stored = load_state(checkpoint.body)
        except UnreadableEvent as error:
            raise FailedCheck("checkpoint", seq, f"at event {seq}, {error}") from None
        if self._build not in (None, stored.ledger.build):
            self._state.ledger = stored.ledger
        if dump_state(stored) != dump_state(self._state):
            message = f"the checkpoint at event {seq} differs from the fold of the events before it"
            raise FailedCheck("checkpoint", seq, message)
        self._result.checkpoints += 1
