"""The decrement. Each patch that lowers replicas also writes the receipt for it."""

from controller.acting.cleanup.releasing import awaited_step
from controller.acting.live import Live, read_group_objects
from controller.acting.removal.deleting import hold_still
from controller.acting.removal.reading import GroupReading, read_group
from controller.acting.removal.run import RemovalRun, Spare
from controller.acting.retry import NotYet
from controller.model.events.scale_up import ReplicasWritten
from controller.model.reasons.removal import HoldLost


async def lower_sets(run: RemovalRun) -> None:
    reading = await read_group(run)
    # The group is lowered already only if the log is behind the cluster, as after a restore.
    if not _has_receipt(run, reading):
        await _prepare_decrement(run, reading)
    if not reading.needs_pause:
        run.recent_reading = reading


async def lower_group(run: RemovalRun) -> None:
    context, removal = run.context, run.removal
    reading = await read_group(run)
    group = reading.live_group
    if not _has_receipt(run, reading):
        # The template may have changed since the last step, and split the group.
        await _prepare_decrement(run, reading)
        key = context.cluster_api.names.group_receipt
        group = await _lower(run, group, key, _tokens(run), group.replicas - removal.owed)
    if not removal.lowered:
        written = ReplicasWritten(removal.id, removal.group, group.replicas, group.generation)
        await context.journal.record([written])


async def settle(run: RemovalRun) -> None:
    context, removal = run.context, run.removal
    cluster_api = context.cluster_api
    objects = await read_group_objects(
        context.management, cluster_api, removal.group, removal.cluster
    )
    if awaited := awaited_step(objects, cluster_api.names):
        raise NotYet(awaited)


def _slot_token(run: RemovalRun) -> str:
    """Stands for the removal's empty slots in a receipt, since they have no UID."""
    return f"slots-{run.removal.id}"


def _tokens(run: RemovalRun) -> list[str]:
    slots = [_slot_token(run)] if run.removal.intent.vacancies else []
    return [*(victim.uid for victim in run.removal.victims), *slots]


def _has_receipt(run: RemovalRun, reading: GroupReading) -> bool:
    return run.removal.lowered or not set(reading.group.receipt).isdisjoint(_tokens(run))


async def _prepare_decrement(run: RemovalRun, reading: GroupReading) -> None:
    """A receipt is pruned only after the hold is gone, so without a hold there is no decrement."""
    for victim in run.removal.victims:
        machine = reading.machine_of(victim)
        held = machine.hooked_by_us and machine.deleting
        if not held or (run.is_pool and not machine.marked):
            raise Spare(victim, HoldLost())
    reading.verify()
    if not reading.needs_pause:
        return
    if due := _due_from_sets(run, reading):
        await hold_still(run, reading)
    key = run.context.cluster_api.names.set_receipt
    for owner, tokens in due.items():
        live = reading.live[owner]
        slots = run.removal.intent.vacancies - 1 if _slot_token(run) in tokens else 0
        replicas = max(live.replicas - len(tokens) - slots, reading.objects.kept_by(live))
        await _lower(run, live, key, tokens, min(replicas, live.replicas))


def _due_from_sets(run: RemovalRun, reading: GroupReading) -> dict[str, list[str]]:
    """By set, the tokens for which it has yet to be lowered."""
    receipted = {token for found in reading.sets.values() for token in found.receipt}
    homes = [(reading.machine_of(victim).owner, victim.uid) for victim in run.removal.victims]
    if run.removal.intent.vacancies and (home := reading.set_with_slot()):
        homes.append((home, _slot_token(run)))
    due: dict[str, list[str]] = {}
    for owner, token in homes:
        if token not in receipted:
            due.setdefault(owner, []).append(token)
    return due


async def _lower(run: RemovalRun, live: Live, key: str, tokens: list[str], replicas: int) -> Live:
    receipt = ",".join((*live.receipt(key), *tokens))
    return await live.amend(run.context.management, {key: receipt}, replicas)
