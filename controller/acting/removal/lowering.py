"""The decrement. Each patch that lowers replicas also writes the receipt for it."""

from controller.acting.removal.deleting import hold_still
from controller.acting.removal.live import Live, read_family
from controller.acting.removal.releasing import unfinished_business
from controller.acting.removal.survey import Survey, take_survey
from controller.acting.removal.work import NotYet, Spare, Work
from controller.model.events.scale_up import ReplicasWritten
from controller.model.reasons.removal import HoldLost


async def lower_sets(work: Work) -> None:
    survey = await take_survey(work)
    # Only a log older than the cluster leads here after the group's own decrement.
    if not _has_receipt(work, survey):
        await _prepare_decrement(work, survey)
    if not survey.needs_pause:
        work.spare_survey = survey


async def lower_group(work: Work) -> None:
    context, removal = work.context, work.removal
    survey = await take_survey(work)
    group = survey.live_group
    if not _has_receipt(work, survey):
        # The template may have changed since the last step, and split the group.
        await _prepare_decrement(work, survey)
        key = context.cluster_api.names.group_receipt
        group = await _lower(work, group, key, _tokens(work), group.replicas - removal.owed)
    if not removal.lowered:
        written = ReplicasWritten(removal.id, removal.group, group.replicas, group.generation)
        await context.journal.record([written])


async def settle(work: Work) -> None:
    context, removal = work.context, work.removal
    cluster_api = context.cluster_api
    family = await read_family(context.management, cluster_api, removal.group, removal.cluster)
    if awaited := unfinished_business(family, cluster_api.names):
        raise NotYet(awaited)


def _slot_token(work: Work) -> str:
    """A slot has no UID."""
    return f"slots-{work.removal.id}"


def _tokens(work: Work) -> list[str]:
    slots = [_slot_token(work)] if work.removal.intent.vacancies else []
    return [*(victim.uid for victim in work.removal.victims), *slots]


def _has_receipt(work: Work, survey: Survey) -> bool:
    return work.removal.lowered or not set(survey.group.receipt).isdisjoint(_tokens(work))


async def _prepare_decrement(work: Work, survey: Survey) -> None:
    """A receipt is pruned only after the hold is gone, so without a hold there is no decrement."""
    for victim in work.removal.victims:
        machine = survey.machine_of(victim)
        held = machine.hooked_by_us and machine.deleting
        if not held or (work.is_pool and not machine.marked):
            raise Spare(victim, HoldLost())
    survey.verify()
    if not survey.needs_pause:
        return
    if due := _due_from_sets(work, survey):
        await hold_still(work, survey)
    key = work.context.cluster_api.names.set_receipt
    for owner, tokens in due.items():
        live = survey.live[owner]
        slots = work.removal.intent.vacancies - 1 if _slot_token(work) in tokens else 0
        replicas = max(live.replicas - len(tokens) - slots, survey.family.kept_by(live))
        await _lower(work, live, key, tokens, min(replicas, live.replicas))


def _due_from_sets(work: Work, survey: Survey) -> dict[str, list[str]]:
    """By set, the tokens for which it has yet to be lowered."""
    receipted = {token for found in survey.sets.values() for token in found.receipt}
    homes = [(survey.machine_of(victim).owner, victim.uid) for victim in work.removal.victims]
    if work.removal.intent.vacancies and (home := survey.set_with_slot()):
        homes.append((home, _slot_token(work)))
    due: dict[str, list[str]] = {}
    for owner, token in homes:
        if token not in receipted:
            due.setdefault(owner, []).append(token)
    return due


async def _lower(work: Work, live: Live, key: str, tokens: list[str], replicas: int) -> Live:
    receipt = ",".join((*live.receipt(key), *tokens))
    return await live.amend(work.context.management, {key: receipt}, replicas)
