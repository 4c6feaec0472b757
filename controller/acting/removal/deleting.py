"""The steps that hold the group still and delete the victims, up to Cluster API's answer."""

from controller.acting.live import read
from controller.acting.removal.inspection import last_look
from controller.acting.removal.reading import GroupReading, decoded, read_group
from controller.acting.removal.run import RemovalRun, Spare
from controller.acting.retry import NotYet
from controller.kube.api import Refused
from controller.model.names import FIELD_MANAGER, OUR_PAUSE
from controller.model.reasons.removal import HoldLost
from controller.observing.annotations.parsing import AnnotationKeys


async def steady(run: RemovalRun) -> None:
    reading = await read_group(run)
    for victim in run.removal.victims:
        reading.untouched(victim)
    reading.verify()
    await hold_still(run, reading)
    run.recent_reading = reading


async def hold_still(run: RemovalRun, reading: GroupReading) -> None:
    """Returns only if nothing that Cluster API has yet to do can take up our decrement."""
    if reading.needs_pause:
        await _pause(run, reading)
    elif (only := reading.current_set) and only.replicas != reading.group.replicas:
        raise NotYet(f"{only.key} to get its group's replicas")
    for key in dict.fromkeys(reading.machine_of(victim).owner for victim in run.removal.victims):
        owner = reading.live[key]
        if reading.needs_pause and not owner.has_acted:
            raise NotYet(f"{key} to act on its replicas")
        if reading.objects.kept_by(owner) > owner.replicas:
            raise NotYet(f"{key} to get rid of its surplus")
    for victim in run.removal.victims:
        live = reading.live[victim.machine]
        if decoded(run.context.cluster_api.reconcile_status, live).move_pending:
            raise NotYet(f"the move of Machine {victim.machine} to be acknowledged")


async def _pause(run: RemovalRun, reading: GroupReading) -> None:
    key = reading.group.key
    if reading.group.pause is None:
        if reading.status.paused_acknowledged:
            # It would pass for the answer to our pause, while a last pass is still to come.
            raise NotYet(f"{key} to report the end of an earlier pause")
        pause = {run.context.cluster_api.names.paused: OUR_PAUSE}
        await reading.live_group.amend(run.context.management, pause)
    if not reading.status.paused_acknowledged:
        raise NotYet(f"{key} to acknowledge our pause")


def our_hooks(names: AnnotationKeys) -> dict[str, str]:
    return dict.fromkeys((names.pre_drain_hook, names.pre_terminate_hook), FIELD_MANAGER)


async def hook(run: RemovalRun) -> None:
    hooks = our_hooks(run.context.cluster_api.names)
    reading = await read_group(run)
    machines = [reading.untouched(victim) for victim in run.removal.victims]
    reading.verify()
    for live in (reading.live[machine.key] for machine in machines):
        if not hooks.keys() <= live.annotations.keys():
            await live.amend(run.context.management, hooks)


async def delete(run: RemovalRun) -> None:
    reading = await read_group(run)
    remaining = [
        (victim, reading.untouched(victim))
        for victim in run.removal.victims
        if not (victim.machine in run.maybe_deleted and reading.machine_of(victim).deleting)
    ]
    reading.verify()
    await hold_still(run, reading)
    for victim, machine in remaining:
        if not machine.hooked_by_us:
            raise Spare(victim, HoldLost())
        # A pod may tolerate the fence, and the waits since INSPECT can be long.
        await last_look(run, victim, machine)
        live = reading.live[machine.key]
        sent_before = machine.key in run.maybe_deleted
        run.maybe_deleted.add(machine.key)
        try:
            await run.context.management.delete(
                live.ref, uid=victim.uid, resource_version=live.resource_version
            )
        except Refused as error:
            if error.status < 500 and not sent_before:
                run.maybe_deleted.discard(machine.key)
            raise


async def acknowledge(run: RemovalRun) -> None:
    cluster_api = run.context.cluster_api
    for victim in run.removal.victims:
        live = await read(run.context.management, cluster_api.ref(victim.machine))
        if live is None or live.uid != victim.uid:
            raise Spare(victim, HoldLost())
        if not decoded(cluster_api.reconcile_status, live).deletion_acknowledged:
            raise NotYet(f"Cluster API to acknowledge the deletion of Machine {victim.machine}")
