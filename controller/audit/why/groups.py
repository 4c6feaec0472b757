"""What is wrong with a group, what its next node would be, and why its nodes stay."""

from collections.abc import Iterator
from dataclasses import replace

from controller.audit.lookup import Lookup
from controller.audit.states import earliest_position, group_state_at
from controller.audit.story import amounts_text, outcome_of, took, with_remedy
from controller.audit.why.answer import Answer
from controller.model.events.faults import SetAside
from controller.model.events.groups import GroupAssessed
from controller.model.events.promises import CapacityAdopted, PromiseBroken
from controller.model.events.removal import (
    DeletionProgressed,
    DeletionStuck,
    RemovalDecided,
    RemovalStuck,
)
from controller.model.events.scale_down import NodeKept, RemovalDeferred
from controller.model.events.scale_up import ScaleUpDecided, ScaleUpDeclined
from controller.model.facts.groups import Group, group_subject
from controller.model.names import HOSTNAME_LABEL
from controller.model.prose import counted, listed, moment
from controller.model.reasons.limits import AtMaximum
from controller.model.reasons.promises import NoMachineYet
from controller.model.reasons.scale_up import NoGroupCanHelp
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.templates.template import Template
from controller.state.idleness import Idleness
from controller.status.cluster import cluster_status
from controller.status.groups import GroupStatus
from controller.status.problems import Effect

MOST_CITED = 10
MOST_NODES = 5
_MOST_SEARCHED = 50


def why_group(lookup: Lookup, key: str) -> Answer:
    subject, answer = group_subject(key), Answer()
    sighting = lookup.sighting(Group, key, subject)
    if sighting.gone:
        answer.status = "gone"
        answer.say(f"Group {key} was deleted at {moment(sighting.gone.time)}.")
    elif lookup.position < earliest_position(lookup.log):
        _explain_from_decisions(answer, lookup, key)
    else:
        _explain_status(answer, lookup, key)
    for kind, noun in ((ScaleUpDecided, "scale-up"), (RemovalDecided, "removal")):
        if last := lookup.last(subject, kind):
            outcome = outcome_of(lookup.story(last.seq))
            answer.say(f"Its last {noun} was #{last.seq}, at {moment(last.time)}: {outcome}.")
    answer.sections["When it was last passed over:"] = _last_rejection(lookup, key)
    kinds = (
        ScaleUpDecided,
        CapacityAdopted,
        PromiseBroken,
        RemovalDecided,
        GroupAssessed,
        SetAside,
    )
    answer.cite([*lookup.newest(subject, *kinds, limit=MOST_CITED), sighting.seen, sighting.gone])
    return answer


def _explain_from_decisions(answer: Answer, lookup: Lookup, key: str) -> None:
    answer.say(f"Only the decisions about group {key} are left; its observations were dropped.")
    last = lookup.last(group_subject(key), GroupAssessed)
    if last and isinstance(last.event, GroupAssessed):
        answer.status = "cannot-grow" if last.event.blocker else "can-grow"
        answer.reasons += filter(None, [last.event.blocker])
        answer.say(f"As of {moment(last.time)}, {last.event.describe()}.")


def _explain_status(answer: Answer, lookup: Lookup, key: str) -> None:
    """The trouble comes first."""
    state = group_state_at(lookup.log, lookup.position)
    cluster = cluster_status(ClusterSnapshot(state, state.ledger.settings, lookup.time))
    if (status := cluster.group(key)) is None:
        answer.say(f"The log holds no observation of group {key} up to {moment(lookup.time)}.")
        return
    group, replicas = status.group, counted(status.replicas, "replica")
    size = f"It has {replicas}, and may have from {group.minimum} to {group.maximum}."
    if blocker := status.growth_blocker:
        verdict = "is not scaled" if group.excluded else "cannot grow"
        answer.because(f"Group {key} {verdict}, because", blocker)
        answer.add("" if group.excluded else size)
    _explain_promises(answer, lookup, status)
    _explain_removals(answer, lookup, status)
    if status.shrink_blocker and not (blocker and blocker.code == status.shrink_blocker.code):
        answer.because(f"Group {key} cannot shrink, because", status.shrink_blocker)
    if not blocker and status.replicas >= group.maximum:
        answer.because(f"Group {key} cannot grow, because", blocker := AtMaximum(group.maximum))
        answer.add(size)
    elif not blocker:
        answer.say(
            f"Group {key} {'may still be asked to' if status.promises else 'can'} grow.", size
        )
    answer.status = "cannot-grow" if blocker else "can-grow"
    choices = (each for each in cluster.problems if each.effect is Effect.CHOICE_CHANGED)
    answer.sections["Warnings:"] = [
        *map(with_remedy, status.warnings),
        *(each.describe() for each in choices if each.group in ("", key) and not status.skipped),
    ]
    if status.template:
        _show_template(answer, status.template)
    verdicts = [*_node_verdicts(lookup, status, state.ledger.idleness)]
    more = ["For any other, ask 'capstan why node/NAME'."] if verdicts[MOST_NODES:] else []
    answer.sections["Its nodes, as last judged:"] = [*verdicts[:MOST_NODES], *more]


def _explain_promises(answer: Answer, lookup: Lookup, status: GroupStatus) -> None:
    waits = {member.key: member.waiting_for for member in status.members}
    for promise in [each for each in status.promises if not each.dry_run][:MOST_NODES]:
        cause = next(
            filter(None, [promise.held, *map(waits.get, promise.machines)]), NoMachineYet()
        )
        nodes, waited = counted(promise.outstanding, "node"), took(promise.made, lookup.time)
        answer.because(f"Group {status.key} has owed {nodes} for {waited} (#{promise.id}):", cause)
        if promise.deadline > lookup.time and not promise.held:
            answer.add(f"It has until {moment(promise.deadline)} to deliver.")


def _explain_removals(answer: Answer, lookup: Lookup, status: GroupStatus) -> None:
    for removal in status.removals[:MOST_NODES]:
        for entry in lookup.story(removal.id) if removal.stuck and removal.step else ():
            if isinstance(entry.event, RemovalStuck):
                lead = f"Removal #{removal.id} still holds group {status.key}:"
                answer.because(lead, entry.event.reason)
    victims = [(removal, victim) for removal in status.removals for victim in removal.victims]
    for removal, victim in victims[:MOST_NODES]:
        updates = DeletionProgressed, DeletionStuck
        last = lookup.last(f"machine/{victim.machine}", *updates, after=removal.id)
        decided = lookup.log.get(removal.id)
        lasted = took(decided.time if decided else removal.since, lookup.time)
        lead = f"Group {status.key} has been removing {victim.name} for {lasted} (#{removal.id})"
        if last and isinstance(last.event, updates):
            stuck = ", and that is stuck" if isinstance(last.event, DeletionStuck) else ""
            answer.because(f"{lead}{stuck}:", last.event.waiting_for)
            answer.cite([last])
        else:
            answer.say(f"{lead}.")


def _show_template(answer: Answer, template: Template) -> None:
    labels = {key: value for key, value in template.node.labels.items() if key != HOSTNAME_LABEL}
    answer.template = replace(template, node=replace(template.node, labels=labels))
    answer.sections[f"Its next node, going by {template.source.explain()}:"] = [
        f"allocatable: {amounts_text(template.node.allocatable)}",
        f"labels: {', '.join(f'{key}={value}' for key, value in labels.items())}",
        f"taints: {', '.join(map(str, template.node.taints)) or 'none'}",
    ]


def _node_verdicts(lookup: Lookup, status: GroupStatus, idleness: Idleness) -> Iterator[str]:
    nodes = [member.node.key for member in status.members if member.node]
    for node in filter(idleness.timers.__contains__, nodes):
        timer = idleness.timers[node]
        if timer.deferred:
            yield RemovalDeferred(node, status.key, timer.deferred).describe()
        elif timer.due > lookup.time:
            yield replace(timer.finding, since=timer.since, removable_at=timer.due).describe()
        else:
            yield f"Node {node} is unneeded, and was due to go at {moment(timer.due)}"
    for node in filter(idleness.kept.__contains__, nodes):
        yield NodeKept(node, status.key, idleness.kept[node].reason).describe()


def _last_rejection(lookup: Lookup, key: str) -> list[str]:
    for entry in lookup.newest(None, ScaleUpDecided, ScaleUpDeclined, limit=_MOST_SEARCHED):
        match entry.event:
            case (
                ScaleUpDecided(pods=pods, rejected=groups)
                | ScaleUpDeclined(pods=pods, reason=NoGroupCanHelp(groups=groups))
            ):
                for found in groups:
                    if found.group == key:
                        demand = listed([pod.key for pod in pods], 1)
                        return [f"In #{entry.seq}, for {demand}: {with_remedy(found.reason)}"]
    return []
