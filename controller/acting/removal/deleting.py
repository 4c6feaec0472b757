"""The steps that hold the group still and delete the victims, up to Cluster API's answer."""

from controller.acting.removal.inspection import last_look
from controller.acting.removal.live import read
from controller.acting.removal.survey import Survey, take_survey, understood
from controller.acting.removal.work import NotYet, Spare, Work
from controller.kube.api import Refused
from controller.model.names import FIELD_MANAGER, OUR_PAUSE
from controller.model.reasons.removal import HoldLost


async def steady(work: Work) -> None:
    survey = await take_survey(work)
    for victim in work.removal.victims:
        survey.untouched(victim)
    survey.verify()
    await hold_still(work, survey)
    work.spare_survey = survey


async def hold_still(work: Work, survey: Survey) -> None:
    """Returns only if nothing that Cluster API has yet to do can take up our decrement."""
    if survey.needs_pause:
        await _pause(work, survey)
    elif (only := survey.current_set) and only.replicas != survey.group.replicas:
        raise NotYet(f"{only.key} to get its group's replicas")
    for key in dict.fromkeys(survey.machine_of(victim).owner for victim in work.removal.victims):
        owner = survey.live[key]
        if survey.needs_pause and not owner.has_acted:
            raise NotYet(f"{key} to act on its replicas")
        if survey.family.kept_by(owner) > owner.replicas:
            raise NotYet(f"{key} to get rid of its surplus")
    for victim in work.removal.victims:
        live = survey.live[victim.machine]
        if understood(work.context.cluster_api.reconcile_status, live).move_pending:
            raise NotYet(f"the move of Machine {victim.machine} to be acknowledged")


async def _pause(work: Work, survey: Survey) -> None:
    key = survey.group.key
    if survey.group.pause is None:
        if survey.standing.paused_acknowledged:
            # It would pass for the answer to our pause, while a last pass is still to come.
            raise NotYet(f"{key} to report the end of an earlier pause")
        pause = {work.context.cluster_api.names.paused: OUR_PAUSE}
        await survey.live_group.amend(work.context.management, pause)
    if not survey.standing.paused_acknowledged:
        raise NotYet(f"{key} to acknowledge our pause")


async def hook(work: Work) -> None:
    names = work.context.cluster_api.names
    hooks = dict.fromkeys((names.pre_drain_hook, names.pre_terminate_hook), FIELD_MANAGER)
    survey = await take_survey(work)
    machines = [survey.untouched(victim) for victim in work.removal.victims]
    survey.verify()
    for live in (survey.live[machine.key] for machine in machines):
        if not hooks.keys() <= live.annotations.keys():
            await live.amend(work.context.management, hooks)


async def delete(work: Work) -> None:
    survey = await take_survey(work)
    remaining = [
        (victim, survey.untouched(victim))
        for victim in work.removal.victims
        if not (victim.machine in work.maybe_deleted and survey.machine_of(victim).deleting)
    ]
    survey.verify()
    await hold_still(work, survey)
    for victim, machine in remaining:
        if not machine.hooked_by_us:
            raise Spare(victim, HoldLost())
        # A pod may tolerate the fence, and the waits since INSPECT can be long.
        await last_look(work, victim, machine)
        live = survey.live[machine.key]
        sent_before = machine.key in work.maybe_deleted
        work.maybe_deleted.add(machine.key)
        try:
            await work.context.management.delete(
                live.ref, uid=victim.uid, resource_version=live.resource_version
            )
        except Refused as refusal:
            if refusal.status < 500 and not sent_before:
                work.maybe_deleted.discard(machine.key)
            raise


async def acknowledge(work: Work) -> None:
    cluster_api = work.context.cluster_api
    for victim in work.removal.victims:
        live = await read(work.context.management, cluster_api.ref(victim.machine))
        if live is None or live.uid != victim.uid:
            raise Spare(victim, HoldLost())
        if not understood(cluster_api.reconcile_status, live).deletion_acknowledged:
            raise NotYet(f"Cluster API to acknowledge the deletion of Machine {victim.machine}")
