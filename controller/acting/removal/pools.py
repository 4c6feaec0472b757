"""The step for a MachinePool, whose provider chooses the Machines that go.

A provider that honours marks copies a Machine's mark to its own object for that Machine. From then
on it takes that Machine before any other, and may do so without waiting for a decrement. The copy
is its acknowledgement: without it we neither delete nor lower, so a provider that is slow, away or
deaf to marks costs no node.
"""

from controller.acting.removal import references
from controller.acting.removal.inspection import last_look
from controller.acting.removal.survey import Survey, take_survey
from controller.acting.removal.work import NotYet, Spare, Work
from controller.model.events.removal import Victim
from controller.model.names import OUR_MARK
from controller.model.reasons.removal import HoldLost, MarkedBySomeoneElse, MarkNotAcknowledged


async def mark(work: Work) -> None:
    survey, victims = await take_survey(work), work.removal.victims
    unmarked = [victim for victim in victims if not survey.machine_of(victim).marked_by_us]
    survey.verify()
    for victim in unmarked:
        await _mark(work, survey, victim)
    for victim in victims:
        live = survey.live[victim.machine]
        instance = await references.follow(work, live, "infrastructureRef")
        if (
            not instance
            or work.context.cluster_api.names.delete_machine not in instance.annotations
        ):
            raise NotYet("the provider to see our mark", MarkNotAcknowledged(victim.machine))
        if not live.deleting:
            # The provider would get round to it, but perhaps only after the decrement.
            await work.context.management.delete(
                live.ref, uid=victim.uid, resource_version=live.resource_version
            )


async def _mark(work: Work, survey: Survey, victim: Victim) -> None:
    machine = survey.untouched(victim)
    if not machine.hooked_by_us:
        raise Spare(victim, HoldLost())
    if machine.marked:
        raise Spare(victim, MarkedBySomeoneElse(machine.key))
    # The provider keeps its copy even if the mark is taken off.
    await last_look(work, victim, machine)
    work.maybe_deleted.add(machine.key)
    ours = {work.context.cluster_api.names.delete_machine: OUR_MARK}
    survey.live[machine.key] = await survey.live[machine.key].amend(work.context.management, ours)
