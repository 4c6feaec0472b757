"""Whether a group can grow, what its next node would be, and why its nodes stay."""

from dataclasses import replace
from itertools import islice

from controller.audit.lookup import Lookup, checkpointed_facts
from controller.audit.story import amounts_text, outcome_of, with_remedy
from controller.audit.why.answer import Answer
from controller.model.event import Entry, Fact
from controller.model.events.groups import GroupAssessed, ShapeLearned
from controller.model.events.promises import CapacityAdopted, PromiseBroken
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_down import NodeKept, NodeUnneeded, RemovalDeferred
from controller.model.events.scale_up import ScaleUpDecided, ScaleUpDeclined
from controller.model.facts.groups import Group, InfraTemplate, group_subject
from controller.model.facts.machines import Machine, MachineSet
from controller.model.facts.nodes import Node
from controller.model.names import HOSTNAME_LABEL
from controller.model.prose import counted, listed, moment
from controller.model.reason import Reason
from controller.model.reasons.demand import NoGroupCanHelp
from controller.model.reasons.groups import AtMaximum
from controller.model.reasons.templates import FromFallbackNode
from controller.planning.agenda import Agenda
from controller.planning.members import NodeFinder
from controller.planning.roster import Roster
from controller.planning.templates import Template, Templates
from controller.state.growth import GroupRecord
from controller.state.state import State
from store.records import Retention

MOST_CITED = 10
MOST_NODES = 5
_MOST_SEARCHED = 50


def why_group(lookup: Lookup, key: str) -> Answer:
    subject, answer = group_subject(key), Answer()
    sighting = lookup.sighting(Group, key, subject)
    group = sighting.fact
    if sighting.gone:
        answer.status = "gone"
        answer.say(f"Group {key} was deleted at {moment(sighting.gone.time)}.")
    else:
        _explain_standing(answer, lookup, key, group)
    for kind, noun in ((ScaleUpDecided, "scale-up"), (RemovalDecided, "removal")):
        if last := lookup.last(subject, kind):
            outcome = outcome_of(lookup.story(last.seq))
            answer.say(f"Its last {noun} was #{last.seq}, at {moment(last.time)}: {outcome}.")
    if group and sighting.exists and not group.excluded:
        _show_template(answer, lookup, group)
        answer.sections["Its nodes, as last judged:"] = _node_verdicts(lookup, subject)
    answer.sections["When it was last passed over:"] = _last_rejection(lookup, key)
    kinds = (ScaleUpDecided, CapacityAdopted, PromiseBroken, RemovalDecided, GroupAssessed)
    answer.cite([*lookup.newest(subject, *kinds, limit=MOST_CITED), sighting.seen, sighting.gone])
    return answer


def _explain_standing(answer: Answer, lookup: Lookup, key: str, group: Group | None) -> None:
    last = lookup.last(group_subject(key), GroupAssessed)
    assessed = last.event if last and isinstance(last.event, GroupAssessed) else None
    blocker: Reason | None = (group and group.excluded) or (assessed.blocker if assessed else None)
    if not blocker and group and group.replicas >= group.maximum:
        blocker = AtMaximum(group.maximum)
    if blocker:
        answer.status = "cannot-grow"
        verdict = "is not scaled" if group and group.excluded else "cannot grow"
        answer.because(f"Group {key} {verdict}, because", blocker)
    elif group or assessed:
        answer.status = "can-grow"
        answer.say(f"Group {key} can grow.")
    else:
        answer.say(f"The log holds no observation of group {key} up to {moment(lookup.time)}.")
    if group and not group.excluded:
        bounds = f"from {group.minimum} to {group.maximum}"
        answer.add(f"It has {counted(group.replicas, 'replica')}, and may have {bounds}.")
    warnings = assessed.warnings if assessed else group.mistakes if group else ()
    answer.sections["Warnings:"] = [*map(with_remedy, warnings)]


def _show_template(answer: Answer, lookup: Lookup, group: Group) -> None:
    """Asks the planner, in a state that holds just what this group's template comes from."""
    state = State()
    infrastructure = lookup.sighting(InfraTemplate, group.infrastructure, None).fact
    record = state.ledger.growth.groups[group.key] = GroupRecord(learned=_lesson(lookup, group))
    facts: list[Fact | None] = [group, infrastructure]
    if record.learned:
        sample = lookup.sighting(Node, record.learned.node, f"node/{record.learned.node}")
        record.sample_lost = sample.gone.time if sample.gone else None
        facts += [sample.fact] if sample.exists else []
    for fact in filter(None, facts):
        state.view.put(fact, 0)
    template = _template_in(state, lookup, group)
    if template is None:
        for fact in _last_resorts(lookup, group):
            state.view.put(fact, 0)
        template = _template_in(state, lookup, group)
    if template is None:
        return
    labels = {key: value for key, value in template.node.labels.items() if key != HOSTNAME_LABEL}
    answer.template = replace(template, node=replace(template.node, labels=labels))
    answer.sections[f"Its next node, going by {template.source.explain()}:"] = [
        f"allocatable: {amounts_text(template.node.allocatable)}",
        f"labels: {', '.join(f'{key}={value}' for key, value in labels.items())}",
        f"taints: {', '.join(map(str, template.node.taints)) or 'none'}",
    ]


def _template_in(state: State, lookup: Lookup, group: Group) -> Template | None:
    agenda = Agenda(lookup.time)
    roster = Roster(group, state, lookup.settings(), agenda, NodeFinder(state.view))
    template = Templates(state.view, [roster], agenda).of(roster)
    return template if isinstance(template, Template) else None


def _last_resorts(lookup: Lookup, group: Group) -> list[Fact]:
    """The nodes that the group's latest decisions name, with the Machines and sets behind them."""
    names: list[str] = []
    kinds = (NodeKept, NodeUnneeded, ScaleUpDecided)
    for entry in lookup.newest(group_subject(group.key), *kinds, limit=_MOST_SEARCHED):
        match entry.event:
            case (
                NodeKept(node=name)
                | NodeUnneeded(node=name)
                | ScaleUpDecided(template_source=FromFallbackNode(node=name))
            ):
                names.append(name)
    sightings = (lookup.sighting(Node, name, f"node/{name}") for name in dict.fromkeys(names))
    nodes = [*islice((each.fact for each in sightings if each.fact and each.exists), MOST_NODES)]
    machines = [machine for node in nodes if (machine := _machine_of(lookup, node.key))]
    owners = sorted({machine.owner for machine in machines})
    sets = [lookup.sighting(MachineSet, owner, None).fact for owner in owners]
    return [*filter(None, sets), *machines, *nodes]


def _machine_of(lookup: Lookup, node: str) -> Machine | None:
    if (entry := lookup.last(f"node/{node}", Machine)) and isinstance(entry.event, Machine):
        return entry.event
    # Cluster API's providers mostly name a node after its Machine.
    old = checkpointed_facts(lookup.log, Machine, node, lookup.position)
    return next((machine for machine in old if machine.node == node), None)


def _lesson(lookup: Lookup, group: Group) -> ShapeLearned | None:
    """What was last learned from a node, unless the group has since declared something else."""
    subject = group_subject(group.key)
    entry = lookup.last(subject, ShapeLearned)
    if entry is None or not isinstance(entry.event, ShapeLearned):
        return None
    then = lookup.as_of(entry).sighting(Group, group.key, subject).fact or group
    same = (then.revision, then.declaration) == (group.revision, group.declaration)
    return entry.event if same else None


def _node_verdicts(lookup: Lookup, subject: str) -> list[str]:
    latest: dict[str, Entry] = {}
    kinds = (NodeKept, NodeUnneeded, RemovalDeferred)
    for entry in lookup.newest(subject, *kinds, limit=_MOST_SEARCHED):
        if isinstance(entry.event, kinds):
            latest.setdefault(entry.event.node, entry)
    lines: list[str] = []
    for node, entry in latest.items():
        if len(lines) == MOST_NODES:
            return [*lines, "For any other, ask 'capstan why node/NAME'."]
        own = f"node/{node}"
        # The end of a node may have been dropped with the observations.
        is_old = entry.seq <= lookup.log.dropped_through(Retention.OBSERVATION)
        if not lookup.end(Node, node, own, after=entry.seq) and (
            not is_old or lookup.sighting(Node, node, own).exists
        ):
            lines.append(entry.event.describe())
    return lines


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
