"""The steps before the group is touched. All that they leave is on the victims' nodes."""

from collections.abc import Iterator

from controller.acting import nodes
from controller.acting.live import Live
from controller.acting.removal import inspection, references
from controller.acting.removal.reading import GroupReading, read_group
from controller.acting.removal.run import Halt, RemovalRun, Spare
from controller.acting.retry import NotYet
from controller.kube.api import Api, Forbidden, Resource
from controller.kube.resources import ACCESS_REVIEWS, NODES, PODS
from controller.kube.waiting import sleep_at_least
from controller.model.events.removal import RemovalStepTaken, Step
from controller.model.names import CORDON, FENCE_TAINT
from controller.model.reasons.removal import PermissionMissing

_EVICTION = PermissionMissing("create", "", f"{PODS.plural}/eviction", "")


async def check(run: RemovalRun) -> None:
    reading = await read_group(run)
    machines = [(victim, reading.untouched(victim)) for victim in run.removal.victims]
    reading.verify()
    for api, permission in _permissions(run, reading):
        if not await _is_allowed(api, permission):
            raise Halt(permission)
    if run.is_pool and machines:
        await _check_acknowledgement_is_readable(run, reading.live[machines[0][1].key])
    for victim, machine in machines:
        if victim.node:
            await inspection.inspect_node(run, victim, machine)


async def fence(run: RemovalRun) -> None:
    context = run.context
    if traces := _fence_of(run):
        for victim in run.with_nodes:
            await nodes.place(context.workload, victim.node, traces, context.journal.now())


async def inspect(run: RemovalRun) -> None:
    # A scheduler that has not seen the taint yet may still bind a pod.
    left = (run.configured_wait(Step.INSPECT) - run.elapsed).total_seconds()
    await sleep_at_least(left)
    reading = await read_group(run)
    for victim in run.with_nodes:
        machine = reading.untouched(victim)
        pods = await inspection.inspect_victim(run, victim, machine)
        if run.next_step is not Step.DRAIN and await inspection.undrained_pod(run, machine, pods):
            if not await _is_allowed(run.context.workload, _EVICTION):
                raise Spare(victim, _EVICTION)
            run.next_step = Step.DRAIN


async def delay(run: RemovalRun) -> None:
    if run.elapsed < run.configured_wait(Step.DELAY):
        for victim in run.with_nodes:
            node = await inspection.live_node(run, victim.node)
            if node and node.deletion_delayed:
                raise NotYet(f"the delay-deletion annotation of node {victim.node} to go")


async def claim(run: RemovalRun) -> None:
    """Logs the step itself, so that no other decision can come between the test and the claim."""
    context, removal = run.context, run.removal

    def if_free(_: object) -> list[RemovalStepTaken]:
        if context.state.ledger.changes.writer(removal.group):
            return []
        return [RemovalStepTaken(removal.id, removal.group, Step.CLAIM, run.next_step)]

    if not await context.journal.record_from(if_free):
        raise NotYet(f"another decision to finish writing to {removal.group}")


async def _check_acknowledgement_is_readable(run: RemovalRun, machine: Live) -> None:
    """Otherwise each mark would cost a Machine, and no decrement would follow."""
    if ref := await references.locate(run, machine, "infrastructureRef"):
        resource = ref.resource
        missing = PermissionMissing("get", resource.group, resource.plural, ref.namespace or "")
        if not await _is_allowed(run.context.management, missing):
            raise Halt(missing)


def _fence_of(run: RemovalRun) -> list[str]:
    taint = [FENCE_TAINT] if run.context.settings.taint_node_before_terminating else []
    return [*taint, CORDON] if run.cordons else taint


def _permissions(run: RemovalRun, reading: GroupReading) -> Iterator[tuple[Api, PermissionMissing]]:
    """Each as the reason to give if we lack it."""
    context, group = run.context, reading.live_group.ref
    served = context.cluster_api.resources

    def managing(verb: str, resource: Resource) -> tuple[Api, PermissionMissing]:
        missing = PermissionMissing(verb, resource.group, resource.plural, group.namespace or "")
        return context.management, missing

    if run.removal.victims:
        yield managing("delete", served["Machine"])
        yield managing("patch", served["Machine"])
    yield managing("patch", group.resource)
    if reading.is_split:
        yield managing("patch", served["MachineSet"])
    if run.with_nodes and _fence_of(run):
        yield context.workload, PermissionMissing("patch", "", NODES.plural, "")
    if run.with_nodes and run.removal.intent.drain_by == "autoscaler":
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
