"""The steps before the group is touched. All that they leave is on the victims' nodes."""

import asyncio
from collections.abc import Iterator

from controller.acting.removal import nodes, references
from controller.acting.removal.inspection import (
    inspect_node,
    inspect_victim,
    live_node,
    undrained_pod,
)
from controller.acting.removal.live import Live
from controller.acting.removal.survey import Survey, take_survey
from controller.acting.removal.work import Halt, NotYet, Spare, Work
from controller.kube.api import Api, Forbidden, Resource
from controller.kube.resources import ACCESS_REVIEWS, NODES, PODS
from controller.model.events.removal import RemovalStepTaken, Step
from controller.model.names import CORDON, FENCE_TAINT
from controller.model.reasons.removal import PermissionMissing

_EVICTION = PermissionMissing("create", "", f"{PODS.plural}/eviction", "")


async def check(work: Work) -> None:
    survey = await take_survey(work)
    machines = [(victim, survey.untouched(victim)) for victim in work.removal.victims]
    survey.verify()
    for api, permission in _permissions(work, survey):
        if not await _is_allowed(api, permission):
            raise Halt(permission)
    if work.is_pool and machines:
        await _check_acknowledgement_is_readable(work, survey.live[machines[0][1].key])
    for victim, machine in machines:
        if victim.node:
            await inspect_node(work, victim, machine)


async def fence(work: Work) -> None:
    context = work.context
    if traces := _fence_of(work):
        for victim in work.with_nodes:
            await nodes.place(context.workload, victim.node, traces, context.journal.now())


async def inspect(work: Work) -> None:
    # A scheduler that has not seen the taint yet may still bind a pod.
    await asyncio.sleep((work.configured_wait(Step.INSPECT) - work.elapsed).total_seconds())
    survey = await take_survey(work)
    for victim in work.with_nodes:
        machine = survey.untouched(victim)
        residents = await inspect_victim(work, victim, machine)
        if work.next_step is not Step.DRAIN and await undrained_pod(work, machine, residents):
            if not await _is_allowed(work.context.workload, _EVICTION):
                raise Spare(victim, _EVICTION)
            work.next_step = Step.DRAIN


async def delay(work: Work) -> None:
    if work.elapsed < work.configured_wait(Step.DELAY):
        for victim in work.with_nodes:
            node = await live_node(work, victim.node)
            if node and node.deletion_delayed:
                raise NotYet(f"the delay-deletion annotation of node {victim.node} to go")


async def claim(work: Work) -> None:
    """Logs the step itself, so that no other decision can come between the test and the claim."""
    context, removal = work.context, work.removal

    def if_free(_: object) -> list[RemovalStepTaken]:
        if context.state.ledger.changes.writer(removal.group):
            return []
        return [RemovalStepTaken(removal.id, removal.group, Step.CLAIM, work.next_step)]

    if not await context.journal.record_from(if_free):
        raise NotYet(f"another decision to finish writing to {removal.group}")


async def _check_acknowledgement_is_readable(work: Work, machine: Live) -> None:
    """Otherwise each mark would cost a Machine, and no decrement would follow."""
    if ref := await references.locate(work, machine, "infrastructureRef"):
        resource = ref.resource
        missing = PermissionMissing("get", resource.group, resource.plural, ref.namespace or "")
        if not await _is_allowed(work.context.management, missing):
            raise Halt(missing)


def _fence_of(work: Work) -> list[str]:
    taint = [FENCE_TAINT] if work.context.settings.taint_node_before_terminating else []
    return [*taint, CORDON] if work.cordons else taint


def _permissions(work: Work, survey: Survey) -> Iterator[tuple[Api, PermissionMissing]]:
    """Each as the reason to give if we lack it."""
    context, group = work.context, survey.live_group.ref
    served = context.cluster_api.resources

    def managing(verb: str, resource: Resource) -> tuple[Api, PermissionMissing]:
        missing = PermissionMissing(verb, resource.group, resource.plural, group.namespace or "")
        return context.management, missing

    if work.removal.victims:
        yield managing("delete", served["Machine"])
        yield managing("patch", served["Machine"])
    yield managing("patch", group.resource)
    if survey.is_split:
        yield managing("patch", served["MachineSet"])
    if work.with_nodes and _fence_of(work):
        yield context.workload, PermissionMissing("patch", "", NODES.plural, "")
    if work.with_nodes and work.removal.intent.drain_by == "autoscaler":
        yield context.workload, _EVICTION


async def _is_allowed(api: Api, permission: PermissionMissing) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = {
        "verb": permission.verb,
        "group": permission.api_group,
        "resource": resource,
        "subresource": subresource,
        "namespace": permission.namespace,
    }
    try:
        review = await api.create(ACCESS_REVIEWS, {"spec": {"resourceAttributes": attributes}})
    except Forbidden:
        # We may not even ask, so the write itself has to tell.
        return True
    return bool(review.get("status", {}).get("allowed"))
