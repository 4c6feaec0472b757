"""Carries out the intents about soft taints and leftovers."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from controller.acting.context import Context
from controller.acting.removal import nodes
from controller.acting.removal.live import Family, read, read_family
from controller.acting.removal.pacing import Pacing
from controller.acting.removal.releasing import Release
from controller.acting.removal.work import NotYet
from controller.kube.api import ApiError
from controller.model.event import Outcome
from controller.model.events.scale_up import ReplicasWritten
from controller.model.events.traces import (
    ChoreFinished,
    GroupLeftoversFound,
    NodeLeftoversFound,
    SoftTaintsDecided,
)
from controller.model.names import SOFT_TAINT
from controller.model.reason import Reason
from controller.model.reasons.promises import IntentTooOld
from controller.planning.disruption.cleanup import stale_traces
from controller.planning.snapshot.taints import is_fenced
from controller.state.changes import Cleanup

NODE_PATIENCE = timedelta(minutes=1)
"""It also keeps a write that always fails from being decided more often than this."""
GROUP_PATIENCE = timedelta(minutes=5)
CATCH_UP_SECONDS = 30

Errand = Callable[[], Awaitable[list[str]]]


async def do_chore(context: Context, chore: Cleanup) -> None:
    match intent := chore.intent:
        case SoftTaintsDecided():
            outcomes = await _soft_taints(context, chore, intent)
        case NodeLeftoversFound():
            outcomes = await _clear_nodes(context, chore, intent)
        case GroupLeftoversFound():
            outcomes = await _release_group(context, chore, intent)
    await context.conclude(*outcomes)


async def _soft_taints(
    context: Context, chore: Cleanup, intent: SoftTaintsDecided
) -> list[Outcome]:
    if context.journal.now() - chore.decided > NODE_PATIENCE:
        return [ChoreFinished(chore.id, (), IntentTooOld())]
    soft = [SOFT_TAINT]
    changes, failure = await _run_errands(
        *(partial(nodes.place, context.workload, n, soft, chore.decided) for n in intent.add),
        *(partial(nodes.lift, context.workload_upkeep, n, soft) for n in intent.lift),
    )

    def is_seen() -> bool:
        shown = context.state.view.nodes
        added = (shown[name].taints for name in intent.add if name in shown)
        lifted = (shown[name].our_traces for name in intent.lift if name in shown)
        return all(any(taint.key == SOFT_TAINT for taint in taints) for taints in added) and all(
            SOFT_TAINT not in traces for traces in lifted
        )

    # Until the view shows the writes, the planner would only decide them again.
    await _let_view_catch_up(context, lambda: failure or is_seen())
    return [ChoreFinished(chore.id, changes, failure)]


async def _let_view_catch_up(context: Context, has_caught_up: Callable[[], object]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(CATCH_UP_SECONDS):
            await context.journal.until(has_caught_up)


async def _clear_nodes(
    context: Context, chore: Cleanup, intent: NodeLeftoversFound
) -> list[Outcome]:
    async def ours(name: str) -> list[str]:
        if name in context.state.ledger.changes.fenced_nodes():
            return []
        return await nodes.lift(context.workload_upkeep, name, stale_traces(context.settings))

    changes, failure = await _run_errands(
        *(partial(ours, name) for name in intent.ours),
        *(partial(nodes.lift_inherited, context.workload, name) for name in intent.inherited),
    )

    def is_seen() -> bool:
        shown = context.state.view.nodes
        return not any(is_fenced(shown[n]) for n in (*intent.ours, *intent.inherited) if n in shown)

    # While the chore is open, the planner takes these fences as lifted.
    await _let_view_catch_up(context, lambda: failure or not changes or is_seen())
    return [ChoreFinished(chore.id, changes, failure)]


async def _run_errands(*errands: Errand) -> tuple[tuple[str, ...], Reason | None]:
    """One node that cannot be written does not hold up the others."""
    changes: list[str] = []
    pacing, left = Pacing(NODE_PATIENCE), list(errands)
    own_errors: list[Exception] = []
    while True:
        failed: list[tuple[Errand, ApiError]] = []
        for errand in left:
            try:
                changes += await errand()
            except ApiError as error:
                failed.append((errand, error))
            except Exception as error:
                own_errors.append(error)
        if not failed or pacing.is_overdue:
            if own_errors:
                raise own_errors[0]
            return tuple(changes), pacing.verdict(failed[0][1]) if failed else None
        left = [errand for errand, _ in failed]
        await pacing.rest()


async def _release_group(
    context: Context, chore: Cleanup, intent: GroupLeftoversFound
) -> list[Outcome]:
    release, pacing = (
        Release(context.management_upkeep),
        Pacing(GROUP_PATIENCE, context.journal.now() - chore.decided),
    )
    failure = None
    while True:
        overdue = pacing.is_overdue
        try:
            family = await _family(context, intent)
            await release.attempt(context.cluster_api, family, overdue=overdue)
        except (NotYet, ApiError) as obstacle:
            if pacing.waited < GROUP_PATIENCE + NODE_PATIENCE:
                await pacing.rest()
                continue
            failure = pacing.verdict(obstacle)
        outcomes: list[Outcome] = []
        if group := release.restored:
            outcomes.append(ReplicasWritten(chore.id, group.key, group.replicas, group.generation))
        return [*outcomes, ChoreFinished(chore.id, tuple(release.changes), failure)]


async def _family(context: Context, intent: GroupLeftoversFound) -> Family:
    api, cluster_api = context.management, context.cluster_api
    if intent.group:
        return await read_family(api, cluster_api, intent.group, intent.cluster, with_strays=True)
    found = [await read(api, cluster_api.ref(machine)) for machine in intent.machines]
    return Family(None, (), tuple(m for m in found if m and m.cluster == intent.cluster))
