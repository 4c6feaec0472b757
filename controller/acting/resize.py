"""Raises a group's replicas, once.

Every attempt starts by reading the group. So a write whose reply was lost, or whose process was
killed, is found to have happened, and one that did not happen is made only to the spec that the
decision saw.
"""

import asyncio
from datetime import timedelta

from controller.acting.context import RETRY_SECONDS, Context
from controller.acting.guard import WritesSuspended
from controller.kube.api import ApiError, Conflict, NotFound, Refused
from controller.kube.rate_limit import urgently
from controller.kube.waiting import sleep_at_least
from controller.model.event import Outcome
from controller.model.events.scale_up import ReplicasWritten, ScaleUpAbandoned, ScaleUpDecided
from controller.model.facts.groups import Cluster, Group
from controller.model.reason import Reason
from controller.model.reasons.promises import GroupVanished, IntentTooOld, Superseded, WriteRejected
from controller.observing.malformed import Malformed
from controller.planning.limits.group_blockers import pause_of
from controller.state.changes import Launch

INTENT_LIFETIME = timedelta(seconds=30)
"""After this long the pods may be gone, so the planner decides afresh."""
CONFLICT_PAUSE_SECONDS = 0.02
CATCH_UP_SECONDS = 10


async def raise_replicas(context: Context, launch: Launch) -> None:
    # Pods wait for this, and nobody waits for a removal.
    with urgently():
        outcome = await _settle(context, launch)
    await context.conclude(outcome)


async def _settle(context: Context, launch: Launch) -> Outcome:
    too_late: Reason = IntentTooOld()
    was_suspended = False
    while True:
        try:
            return await _attempt(context, launch, too_late, was_suspended=was_suspended)
        except Conflict:
            # Usually only the status changed, which is no failure of the group.
            await asyncio.sleep(CONFLICT_PAUSE_SECONDS)
        except NotFound:
            await _let_view_catch_up(context, launch.intent.group, None)
            return ScaleUpAbandoned(launch.id, launch.intent.group, GroupVanished())
        except Malformed as error:
            return ScaleUpAbandoned(launch.id, launch.intent.group, WriteRejected(0, str(error)))
        except Refused as error:
            too_late = WriteRejected(error.status, error.message)
            if not error.is_transient:
                return ScaleUpAbandoned(launch.id, launch.intent.group, too_late)
            await sleep_at_least(error.retry_after_seconds or RETRY_SECONDS)
        except ApiError as error:
            was_suspended |= isinstance(error, WritesSuspended)
            await asyncio.sleep(RETRY_SECONDS)


async def _attempt(
    context: Context, launch: Launch, too_late: Reason, *, was_suspended: bool
) -> Outcome:
    intent, cluster_api = launch.intent, context.cluster_api
    ref = cluster_api.ref(intent.group)
    live = await context.management.get(ref)
    group = cluster_api.group(live)
    if group.uid != intent.group_uid or group.replicas != intent.replicas_after:
        # The patch can be conditional only on the group, so its Cluster is read at the last moment.
        cluster_ref = cluster_api.cluster_ref(group.cluster)
        cluster = cluster_api.cluster(await context.management.get(cluster_ref))
        if blocker := _blocker(intent, group, cluster):
            await _let_view_catch_up(context, intent.group, group, cluster)
            return ScaleUpAbandoned(launch.id, intent.group, blocker)
        if abs(context.journal.now() - launch.decided) > INTENT_LIFETIME:
            return ScaleUpAbandoned(launch.id, intent.group, too_late)
        # The view that it was decided from may have been stale already, unnoticed.
        pending = context.state.view.unbound_pods
        if was_suspended and any(pod.key not in pending for pod in intent.pods):
            return ScaleUpAbandoned(launch.id, intent.group, IntentTooOld())
        patch = {
            "metadata": {"resourceVersion": cluster_api.reconcile_status(live).resource_version},
            "spec": {"replicas": intent.replicas_after},
        }
        group = cluster_api.group(await context.management.patch(ref, patch))
    return ReplicasWritten(launch.id, intent.group, group.replicas, group.generation)


def _blocker(intent: ScaleUpDecided, group: Group, cluster: Cluster) -> Reason | None:
    expected = intent.group_uid, intent.group_generation, intent.replicas_before
    if (group.uid, group.generation, group.replicas) != expected:
        return Superseded(group.replicas, group.replicas_manager)
    if blocker := group.excluded or pause_of(group, cluster):
        return blocker
    if intent.replicas_after > group.maximum:
        return Superseded(group.replicas, group.replicas_manager)
    return None


async def _let_view_catch_up(
    context: Context, key: str, live: Group | None, cluster: Cluster | None = None
) -> None:
    def has_caught_up() -> bool:
        view = context.state.view
        return view.groups.get(key) == live and (not cluster or cluster in view.clusters.values())

    await context.let_view_catch_up(has_caught_up, CATCH_UP_SECONDS)
