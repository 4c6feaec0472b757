"""The steps for a MachinePool, whose provider chooses the Machines that go."""

from controller.acting.removal.inspection import inspect_victim
from controller.acting.removal.live import read_family
from controller.acting.removal.survey import take_survey
from controller.acting.removal.work import Halt, NotYet, Work
from controller.model.names import OUR_MARK
from controller.model.reasons.removal import WrongMachineWent


async def mark(work: Work) -> None:
    survey = await take_survey(work)
    machines = [(victim, survey.untouched(victim)) for victim in work.removal.victims]
    survey.verify()
    for victim, machine in machines:
        await inspect_victim(work, victim, machine)
        if not machine.marked:
            ours = {work.context.cluster_api.names.delete_machine: OUR_MARK}
            await survey.live[machine.key].amend(work.context.management, ours)


async def confirm(work: Work) -> None:
    context, removal = work.context, work.removal
    family = await read_family(
        context.management, context.cluster_api, removal.group, removal.cluster
    )
    kept = {machine.key for machine in family.machines if not machine.deleting}
    left = tuple(victim.machine for victim in removal.victims if victim.machine in kept)
    if not left:
        return
    went = tuple(peer for peer in removal.peers if peer not in kept)
    if len(went) >= len(left):
        raise Halt(WrongMachineWent(left, went))
    raise NotYet(f"the provider of {removal.group} to delete Machine {left[0]}")
