"""Which of the unneeded nodes go now."""

from collections.abc import Iterator

from controller.model.events.removal import Move, RemovalDecided, Victim
from controller.model.events.scale_down import NodeUnneeded, Relocation
from controller.model.facts.machines import Machine
from controller.model.reason import Reason
from controller.model.reasons.groups import WriteUnfinished
from controller.model.reasons.keeping import AlreadyRehearsed, ItsGroup
from controller.model.reasons.motives import NodeLongUnneeded, NodeLongUnready
from controller.planning.census import Census
from controller.planning.roster import Roster
from controller.planning.scale_down.eligibility import Candidate
from controller.planning.scale_down.pacing import Pace
from controller.planning.scale_down.survey import Survey


def removal_of(
    roster: Roster, victims: list[Victim], vacancies: int = 0, motive: Reason | None = None
) -> RemovalDecided:
    return RemovalDecided(
        group=roster.key,
        group_uid=roster.group.uid,
        replicas_before=roster.replicas,
        victims=tuple(victims),
        drain_by=roster.settings.drain_by,
        dry_run=roster.settings.dry_run,
        vacancies=vacancies,
        vacancy_motive=motive,
    )


class Selection:
    """It ends the survey, whose simulation it winds back."""

    def __init__(self, census: Census, survey: Survey) -> None:
        self._census = census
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
            yield removal_of(self._census.rosters[key], victims)

    def _due(self) -> list[Candidate]:
        """A finding is logged before it is acted on, even when the unneeded time is zero."""
        ledger, findings = self._census.state.ledger, self._survey.unneeded
        due = [
            candidate
            for name, candidate in self._survey.candidates.items()
            if name in findings
            and self._census.agenda.has_passed(findings[name].removable_at)
            and name in ledger.idleness.timers
        ]
        # A group whose removals fail must not take every turn from the others.
        return sorted(due, key=lambda each: ledger.removals.of(each.roster.key).is_failing)

    def _choose(self, due: list[Candidate]) -> None:
        pace, rehoming = Pace(self._census, self._survey.blockers), self._survey.rehoming
        rehoming.rewind()
        for candidate in due:
            name = candidate.node.key
            finding = self._survey.unneeded[name]
            hints = {move.pod: move.node for move in finding.relocations}
            wait = self._not_again(name) or pace.refusal(candidate) or self._group_wait(candidate)
            outcome = wait or rehoming.vacate(name, hints)
            if isinstance(outcome, Reason):
                self.deferred[name] = outcome
            else:
                pace.take(candidate)
                self.chosen.add(name)
                victim = self._victim(candidate.machine, finding, outcome)
                self._victims.setdefault(candidate.roster.key, []).append(victim)

    def _not_again(self, name: str) -> Reason | None:
        rehearsed = self._census.state.ledger.idleness.timers[name].rehearsed
        return AlreadyRehearsed() if rehearsed and self._census.settings.dry_run else None

    def _group_wait(self, candidate: Candidate) -> Reason | None:
        roster, machine = candidate.roster, candidate.machine
        if write := roster.write_under_way:
            return ItsGroup(roster.key, WriteUnfinished(write.decision))
        chosen = self._victims.get(roster.key, [])
        question = (roster.key, len(chosen), machine.available)
        if question not in self._floors:
            machines = [self._census.view.machines[victim.machine] for victim in chosen]
            self._floors[question] = roster.floor_breach([*machines, machine])
        breach = self._floors[question]
        return ItsGroup(roster.key, breach) if breach else None

    def _victim(
        self, machine: Machine, finding: NodeUnneeded, relocations: tuple[Relocation, ...]
    ) -> Victim:
        view = self._census.view
        seconds = int((self._census.now - finding.since).total_seconds())
        motive: Reason = NodeLongUnready(seconds)
        if finding.ready:
            motive = NodeLongUnneeded(seconds, finding.utilization)
        shapes = ((each, view.shapes[view.pods[each.pod].shape]) for each in relocations)
        moves = tuple(
            Move(each.pod, shape.key, shape.workload, each.node) for each, shape in shapes
        )
        return Victim(machine.key, machine.uid, finding.node, motive, moves)
