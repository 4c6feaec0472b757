"""Takes one removal through the steps of protocol.py, from wherever the log says it is."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from controller.acting import nodes
from controller.acting.cleanup.releasing import Release
from controller.acting.context import Context
from controller.acting.live import read, read_group_objects
from controller.acting.removal.protocol import STEPS, step_after
from controller.acting.removal.run import Halt, RemovalRun, Spare
from controller.acting.retry import NotYet, Retry
from controller.kube.api import ApiError, Conflict, NotFound, Refused
from controller.model.event import Outcome
from controller.model.events.removal import (
    RemovalAbandoned,
    RemovalHalted,
    RemovalStepTaken,
    RemovalStuck,
    Step,
    Victim,
    VictimSpared,
)
from controller.model.reasons.promises import IntentTooOld, WriteRejected
from controller.model.reasons.removal import LogWasUnwritable, ShuttingDown
from controller.state.removals import Removal
from store.errors import StoreError

LOGGING_PATIENCE = timedelta(seconds=10)
"""Well below the time after which the watchdog releases what we hold."""
STUCK_AFTER = timedelta(seconds=30)
RELEASE_PATIENCE = timedelta(minutes=3)


async def remove(context: Context, removal: Removal) -> None:
    run = RemovalRun(context, removal)
    if removal.step is Step.DELETE:
        run.maybe_deleted = {victim.machine for victim in removal.victims}
    if (step := removal.step) and _has_expired(run, step):
        await context.conclude(RemovalHalted(removal.id, removal.group, step, IntentTooOld()))
    while (step := removal.step) and step is not Step.RELEASE:
        run.next_step = step_after(step, removal.intent)
        try:
            await _take(run, step)
        except Halt as halt:
            await context.conclude(RemovalHalted(removal.id, removal.group, step, halt.reason))
        except Spare as spare:
            await _spare(run, step, spare)
    await _release(run)


def _patience(run: RemovalRun, step: Step) -> timedelta:
    return STEPS[step].patience + run.configured_wait(step)


def _has_expired(run: RemovalRun, step: Step) -> bool:
    return step in STEPS and STEPS[step].reversible and run.elapsed > _patience(run, step)


async def _take(run: RemovalRun, step: Step) -> None:
    context, removal = run.context, run.removal
    retry = Retry(_patience(run, step), run.elapsed)
    while error := await _attempt(run, step, retry):
        await retry.rest(error)
    # CLAIM logs itself.
    if removal.step is step:
        logging = Retry(LOGGING_PATIENCE)
        await context.conclude(RemovalStepTaken(removal.id, removal.group, step, run.next_step))
        if logging.is_overdue and removal.step is not Step.RELEASE:
            raise Halt(LogWasUnwritable())


async def _attempt(run: RemovalRun, step: Step, retry: Retry) -> Exception | None:
    """Returns what stood in the way, if another attempt is due."""
    if run.context.journal.failure:
        raise Halt(LogWasUnwritable())
    if run.context.stopping.is_set() and STEPS[step].reversible and not run.maybe_deleted:
        raise Halt(ShuttingDown())
    try:
        await STEPS[step].action(run)
    except StoreError:
        raise Halt(LogWasUnwritable()) from None
    except (NotYet, ApiError) as error:
        # After a conflict or a disappearance, the next look says what has changed.
        is_denial = not isinstance(error, Conflict | NotFound)
        if isinstance(error, Refused) and is_denial and not error.is_transient:
            raise Halt(WriteRejected(error.status, error.message)) from None
        if retry.is_overdue:
            raise Halt(retry.reason_for(error)) from None
        return error
    return None


async def _spare(run: RemovalRun, step: Step, spare: Spare) -> None:
    removal, victim = run.removal, spare.victim
    outcomes: list[Outcome] = [
        VictimSpared(removal.id, removal.group, victim.machine, victim.node, spare.reason)
    ]
    if len(removal.victims) == 1 and not removal.intent.vacancies:
        outcomes.append(RemovalHalted(removal.id, removal.group, step, spare.reason))
    await run.context.conclude(*outcomes)
    if not removal.failure:
        await _lift_fences(run, [victim])


async def _release(run: RemovalRun) -> None:
    context, removal = run.context, run.removal
    # The two clusters fail separately, and neither's traces should wait for the other's.
    deleted, outcomes = await asyncio.gather(
        _lift_fences(run, removal.intent.victims if removal.failure else ()), _release_group(run)
    )
    if removal.failure:
        reason, victims = removal.failure, removal.intent.victims
        outcomes.append(RemovalAbandoned(removal.id, removal.group, reason, victims, deleted))
    else:
        outcomes.append(RemovalStepTaken(removal.id, removal.group, Step.RELEASE, None))
    await context.conclude(*outcomes)


async def _release_group(run: RemovalRun) -> list[Outcome]:
    context, removal = run.context, run.removal
    if not removal.claimed:
        return []
    api, release = context.management_upkeep, Release(context.management_upkeep)
    retry = Retry(RELEASE_PATIENCE, run.elapsed)
    while True:
        try:
            cluster_api = context.cluster_api
            objects = await read_group_objects(api, cluster_api, removal.group, removal.cluster)
            await release.attempt(cluster_api, objects, overdue=retry.is_overdue)
        except (NotYet, ApiError) as error:
            if retry.waited > STUCK_AFTER and not removal.stuck:
                stuck = RemovalStuck(removal.id, removal.group, retry.reason_for(error))
                with suppress(StoreError):
                    await context.journal.record([stuck])
            await retry.rest(error)
        else:
            return release.outcomes(removal.id)


async def _lift_fences(run: RemovalRun, victims: Iterable[Victim]) -> tuple[str, ...]:
    """Returns the Machines that are being deleted, whose nodes stay fenced until they go.

    A fence that cannot be lifted now is found again by the planner, as a stale trace.
    """
    context, deleted = run.context, []
    for victim in victims:
        try:
            machine = await read(context.management, context.cluster_api.ref(victim.machine))
        except ApiError:
            if run.removal.claimed:
                continue
            machine = None
        if machine and machine.uid == victim.uid and machine.deleting:
            deleted.append(victim.machine)
            continue
        others = context.state.ledger.changes.fenced_nodes(apart_from=run.removal.id)
        if victim.node and victim.node not in others:
            with suppress(ApiError):
                await nodes.lift(context.workload_upkeep, victim.node, nodes.FENCE)
    return tuple(deleted)
