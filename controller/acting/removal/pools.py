"""The step for a MachinePool, whose provider chooses the Machines that go.

A provider that honours marks copies a Machine's mark to its own object for that Machine. From then
on it takes that Machine before any other, and may do so without waiting for a decrement. The copy
is its acknowledgement: without it we neither delete nor lower, so a provider that is slow, away or
deaf to marks costs no node.
"""

from controller.acting.removal import references
from controller.acting.removal.deleting import our_hooks
from controller.acting.removal.inspection import last_look
from controller.acting.removal.reading import GroupReading, read_group
from controller.acting.removal.run import RemovalRun, Spare
from controller.acting.retry import NotYet
from controller.model.events.removal import Victim
from controller.model.facts.machines import Machine
from controller.model.names import OUR_MARK
from controller.model.reasons.removal import MarkedBySomeoneElse, MarkNotAcknowledged


async def mark(run: RemovalRun) -> None:
    reading, victims = await read_group(run), run.removal.victims
    unmarked = [victim for victim in victims if not _is_marked(reading.machine_of(victim))]
    reading.verify()
    for victim in unmarked:
        await _mark(run, reading, victim)
    for victim in victims:
        live = reading.live[victim.machine]
        instance = await references.follow(run, live, "infrastructureRef")
        if not instance or run.context.cluster_api.names.delete_machine not in instance.annotations:
            raise NotYet("the provider to see our mark", MarkNotAcknowledged(victim.machine))
        if not live.deleting:
            # The provider would get round to it, but perhaps only after the decrement.
            await run.context.management.delete(
                live.ref, uid=victim.uid, resource_version=live.resource_version
            )


def _is_marked(machine: Machine) -> bool:
    return machine.marked_by_us and bool(machine.hooked_by_us or machine.deleting)


async def _mark(run: RemovalRun, reading: GroupReading, victim: Victim) -> None:
    machine = reading.untouched(victim)
    if machine.marked and not machine.marked_by_us:
        raise Spare(victim, MarkedBySomeoneElse(machine.key))
    # The provider keeps its copy even if the mark is taken off.
    await last_look(run, victim, machine)
    run.maybe_deleted.add(machine.key)
    # The provider may delete it the moment that it sees the mark, so the hooks go with that.
    names = run.context.cluster_api.names
    ours = {names.delete_machine: OUR_MARK, **our_hooks(names)}
    reading.live[machine.key] = await reading.live[machine.key].amend(run.context.management, ours)
