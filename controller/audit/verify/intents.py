"""The invariants about intents: when one may be made, and that nothing is written without one."""

from collections.abc import Iterator

from controller.model.event import Decision, Entry, Outcome, Sequel
from controller.model.events.lifecycle import PassPlanned
from controller.model.events.removal import DeletionUpdate, RemovalDecided, RemovalOutcome
from controller.model.events.replacement import ReplacementUndone
from controller.model.events.scale_up import ReplicasWritten, ScaleUpAbandoned, ScaleUpDecided
from controller.model.events.traces import ChoreFinished
from controller.planning.limits.group_blockers import pause_of
from controller.state.changes import Phase
from controller.state.state import State

Breach = tuple[str, str]
"""The name of a check, and what is wrong."""


class IntentChecks:
    """Must see each event before that is folded into `state`."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._decisions_due = 0
        # The ledger forgets an intent when its group goes, yet its outcome is still to come.
        self._resizes = {each.id: key for key, each in state.ledger.changes.launches.items()}

    def breaches(self, entry: Entry) -> Iterator[Breach]:
        yield from self._order(entry)
        match event := entry.event:
            case ScaleUpDecided():
                yield from self._writable(event)
                yield from self._scale_up(event)
                if not event.dry_run:
                    self._resizes[entry.seq] = event.group
            case RemovalDecided():
                yield from self._writable(event)
                yield from self._removal(event)
            case Outcome() if self._state.ledger.settings.dry_run:
                yield "intent", "it records a step taken during a dry run"
            case Sequel() if not self._has_intent(event):
                yield "intent", f"#{event.decision} is not an open intent that allows it"

    def _order(self, entry: Entry) -> Iterator[Breach]:
        event, in_pass = entry.event, self._decisions_due > 0
        self._decisions_due -= in_pass
        if isinstance(event, Decision) != in_pass:
            wrong = "a pass lacks this decision" if in_pass else "no planning pass made it"
            yield "order", wrong
        if isinstance(event, Sequel) and not 0 < event.decision < entry.seq:
            yield "order", f"it belongs to #{event.decision}, which does not precede it"
        if isinstance(event, PassPlanned):
            self._decisions_due = event.decisions
            if event.position != entry.seq - 1:
                yield "order", f"the pass saw the log only up to #{event.position}"
            if not self._state.ledger.synced:
                yield "stale-view", "the view of the cluster was not current"

    def _writable(self, intent: ScaleUpDecided | RemovalDecided) -> Iterator[Breach]:
        view = self._state.view
        group = view.groups.get(intent.group)
        if group is None or group.uid != intent.group_uid:
            yield "group", f"{intent.group} had not been observed"
        elif blocker := group.excluded or pause_of(group, view.clusters.get(group.cluster)):
            yield "group", f"{intent.group} was not to be written to: {blocker.explain()}"

    def _scale_up(self, intent: ScaleUpDecided) -> Iterator[Breach]:
        maximum = self._state.view.groups[intent.group].maximum
        if intent.replicas_after > maximum:
            yield "bounds", f"{intent.replicas_after} replicas exceed the maximum of {maximum}"

    def _removal(self, intent: RemovalDecided) -> Iterator[Breach]:
        view, changes = self._state.view, self._state.ledger.changes
        others = changes.removals_in(intent.group)
        launching = (each for each in changes.replacements if each.phase is Phase.LAUNCHING)
        waiting = {victim.uid for change in launching for victim in change.victims}
        taken = {victim.uid: other.id for other in others for victim in other.victims}
        for victim in intent.victims:
            machine = view.machines.get(victim.machine)
            if machine is None or machine.uid != victim.uid:
                yield "victim", f"Machine {victim.machine} had not been observed"
            if victim.uid in taken:
                yield "victim", f"#{taken[victim.uid]} is already removing {victim.machine}"
            if victim.uid in waiting:
                yield "victim", f"the nodes to replace {victim.machine} were not usable yet"
        owed = sum(other.owed for other in others) + intent.decrement
        left, minimum = intent.replicas_before - owed, view.groups[intent.group].minimum
        # A dry run counts replicas that it only pretended to add.
        if left < minimum and intent.decrement and not intent.dry_run:
            yield "bounds", f"{left} replicas would be left, below the minimum of {minimum}"

    def _has_intent(self, event: Sequel) -> bool:
        changes = self._state.ledger.changes
        removal = changes.removals.get(event.decision)
        match event:
            case ReplicasWritten() | ScaleUpAbandoned() if event.decision in self._resizes:
                return self._resizes.pop(event.decision) == event.group
            case ReplicasWritten() | ChoreFinished() if event.decision in changes.cleanups:
                return True
            case ReplicasWritten() | RemovalOutcome():
                return removal is not None and removal.group == event.group
            case ReplacementUndone():
                return any(change.id == event.decision for change in changes.replacements)
            case DeletionUpdate():
                victims = removal.victims if removal else ()
                return any(victim.machine == event.machine for victim in victims)
        return not isinstance(event, ScaleUpAbandoned | ChoreFinished)
