"""How to remove one chosen Machine and shrink its group, which Cluster API has no call for.

A MachineSet with more Machines than replicas deletes the surplus by a ranking of its own, in
which a Machine that is already being deleted comes first. So we delete the victim, and then
lower replicas. Three things stand in the way:

1. Cluster API watches Machines and replicas separately, and may see the second write first.
   So we wait until it has acknowledged the deletion.
2. Meanwhile the victim might vanish and be replaced. So our hooks hold it, until its set has
   acted on the lower replicas.
3. In a group that is *split* over several sets, the MachineDeployment would choose which set
   shrinks. So we pause it, and lower the victim's set ourselves.

Deleting first makes failure cheap: a Machine deleted without its decrement is merely replaced.
The dangerous state is the opposite one, a decrement with no victim left to absorb it. The hooks
rule that out, and cleanup/releasing.py lets go of them only when it cannot arise.

Each step reads the live objects, and makes its writes conditional on them. It can therefore be
repeated, and a restart simply takes the step that the log names. A decrement writes a receipt in
the same patch, so it is made once even if its reply is lost. A step that halts, or runs out of
patience, leads straight to RELEASE.

From CLAIM to RELEASE, no other decision writes to the group. Whatever can be slow comes before,
or is left to Cluster API afterwards.

A MachinePool has no such ranking: its provider chooses, and counts a held Machine like any other.
There the victim is also marked, and it is the provider's acknowledgement that we wait for.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from enum import Flag, auto

from controller.acting.removal import deleting, draining, lowering, pools, preparing
from controller.acting.removal.run import RemovalRun
from controller.model.events.removal import RemovalDecided, Step


class Trait(Flag):
    """What a removal must involve for a step to be part of it."""

    NONE = 0
    NODES = auto()
    OWN_DRAIN = auto()
    MACHINES = auto()
    SETS = auto()
    POOL = auto()


@dataclass(frozen=True, slots=True)
class Rule:
    action: Callable[[RemovalRun], Awaitable[None]]
    needs: Trait
    patience: timedelta
    """On top of the waits that the settings ask for."""
    reversible: bool
    """Undoing loses nothing yet, so a shutdown or a long outage ends the removal here."""


_SHORT, _LONG = timedelta(minutes=1), timedelta(minutes=2)

# fmt: off
STEPS: Mapping[Step, Rule] = {
    #                      action                needs                        patience reversible
    Step.CHECK:       Rule(preparing.check,      Trait.NONE,                    _SHORT, True),
    Step.FENCE:       Rule(preparing.fence,      Trait.NODES,                   _SHORT, True),
    Step.INSPECT:     Rule(preparing.inspect,    Trait.NODES,                   _SHORT, True),
    Step.DRAIN:       Rule(draining.drain,       Trait.NODES | Trait.OWN_DRAIN, _LONG,  True),
    Step.DELAY:       Rule(preparing.delay,      Trait.NODES,                   _SHORT, True),
    Step.CLAIM:       Rule(preparing.claim,      Trait.NONE,                    _LONG,  True),
    Step.STEADY:      Rule(deleting.steady,      Trait.SETS,                    _LONG,  True),
    Step.HOOK:        Rule(deleting.hook,        Trait.MACHINES,                _SHORT, True),
    Step.DELETE:      Rule(deleting.delete,      Trait.SETS | Trait.MACHINES,   _SHORT, True),
    Step.ACKNOWLEDGE: Rule(deleting.acknowledge, Trait.SETS | Trait.MACHINES,   _LONG,  False),
    Step.LOWER_SETS:  Rule(lowering.lower_sets,  Trait.SETS,                    _LONG,  False),
    Step.MARK:        Rule(pools.mark,           Trait.POOL | Trait.MACHINES,   _LONG,  True),
    Step.LOWER_GROUP: Rule(lowering.lower_group, Trait.NONE,                    _LONG,  False),
    Step.SETTLE:      Rule(lowering.settle,      Trait.SETS,                    _LONG,  False),
    Step.CONFIRM:     Rule(lowering.settle,      Trait.POOL | Trait.MACHINES,   _LONG,  False),
}
"""In order. RELEASE follows them all, and has no rule: it is tried until it succeeds."""
# fmt: on


def step_after(step: Step, intent: RemovalDecided) -> Step:
    if intent.replace and step in (Step.DELETE, Step.MARK):
        return Step.RELEASE
    traits = Trait.POOL if intent.group.startswith("MachinePool/") else Trait.SETS
    if intent.victims:
        traits |= Trait.MACHINES
    if any(victim.node for victim in intent.victims):
        traits |= Trait.NODES
    if intent.drain_by == "autoscaler":
        traits |= Trait.OWN_DRAIN
    order = list(STEPS)
    later = order[order.index(step) + 1 :]
    return next((each for each in later if STEPS[each].needs in traits), Step.RELEASE)
