"""Takes one removal through the steps of protocol.py, from wherever the log says it is."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from controller.acting.context import Context
from controller.acting.removal import nodes
from controller.acting.removal.live import read, read_family
from controller.acting.removal.pacing import Pacing
from controller.acting.removal.protocol import STEPS, step_after
from controller.acting.removal.releasing import Release
from controller.acting.removal.work import Halt, NotYet, Spare, Work
from controller.acting.resize import may_pass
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
from controller.model.events.scale_up import ReplicasWritten
from controller.model.reasons.promises import IntentTooOld, WriteRejected
from controller.model.reasons.removal import LogWasUnwritable, ShuttingDown
from controller.state.removals import Removal
from store.errors import StoreError

LOGGING_PATIENCE = timedelta(seconds=10)
"""Well below the time after which the guardian releases what we hold."""
STUCK_AFTER = timedelta(seconds=30)
RELEASE_PATIENCE = timedelta(minutes=3)


async def remove(context: Context, removal: Removal) -> None:
    work = Work(context, removal)
    if removal.step is Step.DELETE:
        work.maybe_deleted = {victim.machine for victim in removal.victims}
    if (step := removal.step) and _has_expired(work, step):
        await context.conclude(RemovalHalted(removal.id, removal.group, step, IntentTooOld()))
    while (step := removal.step) and step is not Step.RELEASE:
        work.next_step = step_after(step, removal.intent)
        try:
            await _take(work, step)
        except Halt as halt:
            await context.conclude(RemovalHalted(removal.id, removal.group, step, halt.reason))
        except Spare as spare:
            await _spare(work, step, spare)
    await _release(work)


def _patience(work: Work, step: Step) -> timedelta:
    return STEPS[step].patience + work.configured_wait(step)


def _has_expired(work: Work, step: Step) -> bool:
    return step in STEPS and STEPS[step].reversible and work.elapsed > _patience(work, step)


async def _take(work: Work, step: Step) -> None:
    context, removal = work.context, work.removal
    pacing = Pacing(_patience(work, step), work.elapsed)
    while obstacle := await _attempt(work, step, pacing):
        await pacing.rest(obstacle)
    # CLAIM logs itself.
    if removal.step is step:
        logging = Pacing(LOGGING_PATIENCE)
        await context.conclude(RemovalStepTaken(removal.id, removal.group, step, work.next_step))
        if logging.is_overdue and removal.step is not Step.RELEASE:
            raise Halt(LogWasUnwritable())


async def _attempt(work: Work, step: Step, pacing: Pacing) -> Exception | None:
    """Returns what stood in the way, if another attempt is due."""
    if work.context.journal.failure:
        raise Halt(LogWasUnwritable())
    if work.context.stopping.is_set() and STEPS[step].reversible and not work.maybe_deleted:
        raise Halt(ShuttingDown())
    try:
        await STEPS[step].action(work)
    except StoreError:
        raise Halt(LogWasUnwritable()) from None
    except (NotYet, ApiError) as obstacle:
        # After a conflict or a disappearance, the next look says what has changed.
        is_refusal = not isinstance(obstacle, Conflict | NotFound)
        if isinstance(obstacle, Refused) and is_refusal and not may_pass(obstacle):
            raise Halt(WriteRejected(obstacle.status, obstacle.message)) from None
        if pacing.is_overdue:
            raise Halt(pacing.verdict(obstacle)) from None
        return obstacle
    return None


async def _spare(work: Work, step: Step, spare: Spare) -> None:
    removal, victim = work.removal, spare.victim
    outcomes: list[Outcome] = [
        VictimSpared(removal.id, removal.group, victim.machine, victim.node, spare.reason)
    ]
    if len(removal.victims) == 1 and not removal.intent.vacancies:
        outcomes.append(RemovalHalted(removal.id, removal.group, step, spare.reason))
    await work.context.conclude(*outcomes)
    if not removal.failure:
        await _lift_fences(work, [victim])


async def _release(work: Work) -> None:
    context, removal = work.context, work.removal
    # The two clusters fail separately, and neither's traces should wait for the other's.
    deleted, outcomes = await asyncio.gather(
        _lift_fences(work, removal.intent.victims if removal.failure else ()),
        _release_group(work),
    )
    if removal.failure:
        victims = removal.intent.victims
        outcomes.append(
            RemovalAbandoned(removal.id, removal.group, removal.failure, victims, tuple(deleted))
        )
    else:
        outcomes.append(RemovalStepTaken(removal.id, removal.group, Step.RELEASE, None))
    await context.conclude(*outcomes)


async def _release_group(work: Work) -> list[Outcome]:
    context, removal = work.context, work.removal
    if not removal.claimed:
        return []
    api, release = context.management_upkeep, Release(context.management_upkeep)
    pacing = Pacing(RELEASE_PATIENCE, work.elapsed)
    while True:
        try:
            cluster_api = context.cluster_api
            family = await read_family(api, cluster_api, removal.group, removal.cluster)
            await release.attempt(cluster_api, family, overdue=pacing.is_overdue)
        except (NotYet, ApiError) as obstacle:
            if pacing.waited > STUCK_AFTER and not removal.stuck:
                stuck = RemovalStuck(removal.id, removal.group, pacing.verdict(obstacle))
                with suppress(StoreError):
                    await context.journal.record([stuck])
            await pacing.rest(obstacle)
        else:
            group = release.restored
            if group is None:
                return []
            return [ReplicasWritten(removal.id, removal.group, group.replicas, group.generation)]


async def _lift_fences(work: Work, victims: Iterable[Victim]) -> list[str]:
    """Returns the Machines that are being deleted, whose nodes stay fenced until they go.

    A fence that cannot be lifted now is found again by the planner, as a leftover.
    """
    context, deleted = work.context, []
    for victim in victims:
        try:
            machine = await read(context.management, context.cluster_api.ref(victim.machine))
        except ApiError:
            if work.removal.claimed:
                continue
            machine = None
        if machine and machine.uid == victim.uid and machine.deleting:
            deleted.append(victim.machine)
            continue
        others = context.state.ledger.changes.fenced_nodes(apart_from=work.removal.id)
        if victim.node and victim.node not in others:
            with suppress(ApiError):
                await nodes.lift(context.workload_upkeep, victim.node, nodes.FENCE)
    return deleted
