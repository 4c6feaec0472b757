"""Which of the unneeded nodes go now."""

from collections.abc import Iterator

from controller.model.events.removal import Move, RemovalDecided, Victim
from controller.model.events.scale_down import NodeUnneeded, Relocation
from controller.model.facts.machines import Machine
from controller.model.reason import Reason
from controller.model.reasons.disruption import AlreadyRehearsed, ItsGroup
from controller.model.reasons.disruption_methods import NodeLongUnneeded, NodeLongUnready
from controller.model.reasons.limits import WriteUnfinished
from controller.planning.disruption.budgets import Pace
from controller.planning.disruption.candidates import Candidate
from controller.planning.disruption.scan import Survey
from controller.planning.limits.floor import floor_blocker
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup


def removal_of(
    group: NodeGroup, victims: list[Victim], vacancies: int = 0, motive: Reason | None = None
) -> RemovalDecided:
    return RemovalDecided(
        group=group.key,
        group_uid=group.spec.uid,
        replicas_before=group.replicas,
        victims=tuple(victims),
        drain_by=group.settings.drain_by,
        dry_run=group.settings.dry_run,
        vacancies=vacancies,
        vacancy_motive=motive,
    )


class Selection:
    """It ends the survey, whose simulation it winds back."""

    def __init__(self, snapshot: ClusterSnapshot, survey: Survey) -> None:
        self._snapshot = snapshot
        self._survey = survey
        self.deferred: dict[str, Reason] = {}
        """By node."""
        self.chosen: set[str] = set()
        self._victims: dict[str, list[Victim]] = {}
        self._floors: dict[tuple[str, int, bool], Reason | None] = {}
        if due := self._due():
            self._choose(due)

    def intents(self) -> Iterator[RemovalDecided]:
        for key, victims in self._victims.items():
            yield removal_of(self._snapshot.groups[key], victims)

    def _due(self) -> list[Candidate]:
        """A finding is logged before it is acted on, even when the unneeded time is zero."""
        ledger, findings = self._snapshot.state.ledger, self._survey.unneeded
        due = [
            candidate
            for name, candidate in self._survey.candidates.items()
            if name in findings
            and self._snapshot.clock.has_passed(findings[name].removable_at)
            and name in ledger.idleness.timers
        ]
        # A group whose removals fail must not take every turn from the others.
        return sorted(due, key=lambda each: ledger.shrinkage.of(each.group.key).is_failing)

    def _choose(self, due: list[Candidate]) -> None:
        pace, simulation = Pace(self._snapshot, self._survey.blockers), self._survey.simulation
        simulation.rewind()
        for candidate in due:
            name = candidate.node.key
            finding = self._survey.unneeded[name]
            hints = {move.pod: move.node for move in finding.relocations}
            wait = self._not_again(name) or pace.refusal(candidate) or self._group_wait(candidate)
            outcome = wait or simulation.vacate(name, hints)
            if isinstance(outcome, Reason):
                self.deferred[name] = outcome
            else:
                pace.take(candidate)
                self.chosen.add(name)
                victim = self._victim(candidate.machine, finding, outcome)
                self._victims.setdefault(candidate.group.key, []).append(victim)

    def _not_again(self, name: str) -> Reason | None:
        rehearsed = self._snapshot.state.ledger.idleness.timers[name].rehearsed
        return AlreadyRehearsed() if rehearsed and self._snapshot.settings.dry_run else None

    def _group_wait(self, candidate: Candidate) -> Reason | None:
        group, machine = candidate.group, candidate.machine
        if write := group.write_under_way:
            return ItsGroup(group.key, WriteUnfinished(write.decision))
        chosen = self._victims.get(group.key, [])
        question = (group.key, len(chosen), machine.available)
        if question not in self._floors:
            machines = [self._snapshot.view.machines[victim.machine] for victim in chosen]
            self._floors[question] = floor_blocker(group, [*machines, machine])
        breach = self._floors[question]
        return ItsGroup(group.key, breach) if breach else None

    def _victim(
        self, machine: Machine, finding: NodeUnneeded, relocations: tuple[Relocation, ...]
    ) -> Victim:
        view = self._snapshot.view
        seconds = int((self._snapshot.now - finding.since).total_seconds())
        motive: Reason = NodeLongUnready(seconds)
        if finding.ready:
            motive = NodeLongUnneeded(seconds, finding.utilization)
        shapes = ((each, view.shapes[view.pods[each.pod].shape]) for each in relocations)
        moves = tuple(
            Move(each.pod, shape.key, shape.workload, each.node) for each, shape in shapes
        )
        return Victim(machine.key, machine.uid, finding.node, motive, moves)
