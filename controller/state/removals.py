"""How far one removal has got, from its intent until its last Machine is gone."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from pydantic import AwareDatetime

from controller.model.event import Sequel
from controller.model.events import removal as events
from controller.model.reason import Reason
from controller.state.view import View


@dataclass(frozen=True, slots=True)
class Wait:
    """What a victim's deletion was last said to wait for."""

    gist: tuple[str, ...]
    since: AwareDatetime
    stuck: bool = False


@dataclass(slots=True)
class Removal:
    id: int
    intent: events.RemovalDecided
    victims: list[events.Victim]
    """Those of the intent that are neither spared nor gone."""
    replicas: int
    """What the group must have for the decrement to be made. Only our own writes change it."""
    step: events.Step | None
    """The step to take next. None once Cluster API has taken over, and in a dry run."""
    since: AwareDatetime
    """When the last step was taken."""
    cluster: str = ""
    available: tuple[str, ...] = ()
    """The victims that were available at the decision."""
    updating: tuple[str, ...] = ()
    """Those that were being updated in place."""
    unready: tuple[str, ...] = ()
    """The victims' nodes that were not ready."""
    mixed_shapes: tuple[str, ...] = ()
    """Of the pods that leave a node together with pods of another shape."""
    claimed: AwareDatetime | None = None
    """Set while it alone may write to the group."""
    lowered: bool = False
    failure: Reason | None = None
    stuck: bool = False
    waits: dict[str, Wait] = field(default_factory=dict)
    """By Machine."""

    @staticmethod
    def begun(seq: int, time: datetime, intent: events.RemovalDecided, view: View) -> "Removal":
        group = view.groups.get(intent.group)
        machines = [view.machines[v.machine] for v in intent.victims if v.machine in view.machines]
        nodes = [view.nodes[victim.node] for victim in intent.victims if victim.node in view.nodes]
        return Removal(
            seq,
            intent,
            list(intent.victims),
            intent.replicas_before,
            step=None if intent.dry_run else events.Step.CHECK,
            since=time,
            cluster=group.cluster if group else "",
            available=tuple(machine.key for machine in machines if machine.available),
            updating=tuple(machine.key for machine in machines if machine.updating),
            unready=tuple(node.key for node in nodes if not node.ready),
            mixed_shapes=tuple(dict.fromkeys(_mixed_shapes(view, intent))),
        )

    @property
    def group(self) -> str:
        return self.intent.group

    @property
    def owed(self) -> int:
        """By how much it has yet to lower replicas."""
        if self.lowered or self.intent.replace:
            return 0
        return len(self.victims) + self.intent.vacancies

    def update(self, event: Sequel, time: datetime) -> None:
        match event:
            case events.RemovalStepTaken():
                self.step, self.since = event.next_step, time
                if event.step is events.Step.CLAIM:
                    self.claimed = time
                if event.next_step is None:
                    self.claimed, self.stuck = None, False
            case events.RemovalHalted():
                self.step, self.since, self.failure = events.Step.RELEASE, time, event.reason
            case events.RemovalStuck():
                self.stuck = True
            case events.DeletionProgressed():
                self.waits[event.machine] = Wait(event.waiting_for.gist(), time)
            case events.DeletionStuck() if event.machine in self.waits:
                self.waits[event.machine] = replace(self.waits[event.machine], stuck=True)
            case events.VictimSpared() | events.MachineRemoved():
                self.victims = [each for each in self.victims if each.machine != event.machine]
                self.waits.pop(event.machine, None)


def _mixed_shapes(view: View, intent: events.RemovalDecided) -> Iterator[str]:
    for victim in intent.victims:
        pods = view.pods_by_node[victim.node].values() if victim.node else ()
        shapes = (view.shapes[pod.shape] for pod in pods)
        moving = {shape.key for shape in shapes if not shape.belongs_to_node}
        if len(moving) > 1:
            yield from sorted(moving)
