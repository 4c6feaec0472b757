"""What a step is given, and the ways in which it can end other than by being done."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING

from controller.acting.context import Context
from controller.kube.api import Resource
from controller.model.events.removal import Step, Victim
from controller.model.reason import Reason
from controller.state.removals import Removal

if TYPE_CHECKING:
    from controller.acting.removal.reading import GroupReading


class Halt(Exception):
    """Undo the removal."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.explain())
        self.reason = reason


class Spare(Exception):
    """Take the step again without this victim."""

    def __init__(self, victim: Victim, reason: Reason) -> None:
        super().__init__(reason.explain())
        self.victim = victim
        self.reason = reason


@dataclass(slots=True)
class RemovalRun:
    context: Context
    removal: Removal
    """The ledger's own record, which changes as outcomes are logged."""
    next_step: Step = Step.RELEASE
    maybe_deleted: set[str] = field(default_factory=set)
    """The Machines for which a delete request or a mark of ours may have got through."""
    recent_reading: "GroupReading | None" = None
    """Left for the next step by one that wrote nothing."""
    is_hosted: bool | None = None
    """Whether the Cluster's control plane runs without Machines, once that has been read."""
    served: dict[tuple[str, str], Resource] = field(default_factory=dict)
    """The providers' kinds that have been looked up, by API group and kind."""

    @property
    def elapsed(self) -> timedelta:
        """Since the last step was taken."""
        return self.context.journal.now() - self.removal.since

    @property
    def with_nodes(self) -> list[Victim]:
        return [victim for victim in self.removal.victims if victim.node]

    @property
    def is_pool(self) -> bool:
        return self.removal.group.startswith("MachinePool/")

    @property
    def cordons(self) -> bool:
        own_drain = self.removal.intent.drain_by == "autoscaler"
        return own_drain and self.context.settings.cordon_node_before_terminating

    def configured_wait(self, step: Step) -> timedelta:
        settings = self.context.settings
        if step is Step.INSPECT and (settings.taint_node_before_terminating or self.cordons):
            return settings.node_delete_delay_after_taint
        return settings.node_deletion_delay_timeout if step is Step.DELAY else timedelta(0)
