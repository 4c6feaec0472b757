"""The nodes that one pass removes. Whichever method wants a node drained, it passes here."""

from collections.abc import Iterable

from controller.model.events.removal import Move, RemovalDecided, Victim
from controller.model.events.scale_down import Relocation
from controller.model.reason import Reason
from controller.model.reasons.disruption import ItsGroup
from controller.model.reasons.limits import WriteUnfinished
from controller.planning.disruption.candidates import Candidate
from controller.planning.disruption.simulation import RemovalSimulation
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
    """Rewinds the simulation, so that only the nodes that go now are vacated in it."""

    def __init__(self, snapshot: ClusterSnapshot, simulation: RemovalSimulation) -> None:
        self._snapshot = snapshot
        self._simulation = simulation
        self._victims: dict[str, list[Victim]] = {}
        """By group."""
        self._floors: dict[tuple[str, int, bool], Reason | None] = {}
        simulation.rewind()

    def add(
        self, candidate: Candidate, motive: Reason, hints: Iterable[Relocation] = ()
    ) -> Victim | Reason:
        """Selects the node, or returns why it may not go along with those selected so far.

        The caller minds the budgets, which apply only to nodes that go at the same time.
        """
        machine, name = candidate.machine, candidate.node.key
        outcome = self._group_blocker(candidate) or self._simulation.vacate(name, hints)
        if isinstance(outcome, Reason):
            return outcome
        victim = Victim(machine.key, machine.uid, name, motive, tuple(map(self._move, outcome)))
        self._victims.setdefault(candidate.group.key, []).append(victim)
        return victim

    def removals(self) -> list[RemovalDecided]:
        """One for each group."""
        groups = self._snapshot.groups
        return [removal_of(groups[key], victims) for key, victims in self._victims.items()]

    def _group_blocker(self, candidate: Candidate) -> Reason | None:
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

    def _move(self, relocation: Relocation) -> Move:
        view = self._snapshot.view
        shape = view.shapes[view.pods[relocation.pod].shape]
        return Move(relocation.pod, shape.key, shape.workload, relocation.node)
