"""Why a pod waits, or waited, and why it went."""

from datetime import datetime, timedelta

from controller.audit.lookup import Lookup
from controller.audit.story import UNDER_WAY, outcome_of, rejected_by, took
from controller.audit.why.answer import Answer, changes, last_of
from controller.audit.why.nodes import explain_departure
from controller.model.event import Entry, Sequel
from controller.model.events.lifecycle import (
    ControllerStarted,
    ControllerStopped,
    ViewLost,
    ViewSynced,
)
from controller.model.events.promises import (
    CapacityAdopted,
    MachineAwaited,
    NodeArrived,
    NodeDidNotHelp,
    PromiseResumed,
)
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import DuplicateSuppressed, ScaleUpDecided, ScaleUpDeclined
from controller.model.facts.machines import Machine
from controller.model.facts.pods import Pod
from controller.model.prose import counted, moment
from controller.model.reasons.scale_up import NoGroupCanHelp

VERDICTS = (ScaleUpDecided, DuplicateSuppressed, ScaleUpDeclined)
MOST_VERDICTS = 20
MOST_MACHINES = 3
"""Of a large scale-up, a pod's chain shows only so many."""
_WORTH_TELLING = timedelta(seconds=10)


def why_pod(lookup: Lookup, key: str) -> Answer:
    subject, answer = f"pod/{key}", Answer()
    sighting = lookup.sighting(Pod, key, subject)
    pod = sighting.fact
    # A StatefulSet uses a name again, and the question is about its latest bearer.
    bearers = [*lookup.newest(subject, Pod)]
    seen = [entry for entry in reversed(bearers) if pod and _uid(entry) == pod.uid]
    began = seen[0].seq if 0 < len(seen) < len(bearers) else 0
    decisions = [entry for entry in lookup.decisions(subject) if entry.seq > began]
    verdicts = _verdicts(decisions)
    stories = {promise: lookup.story(promise) for promise in map(_promise, verdicts) if promise}
    bound = next((e for e in seen if isinstance(e.event, Pod) and e.event.node), None)
    end = bound or sighting.gone
    waited = bool(verdicts) or (bool(seen) and seen[0] is not bound)
    if pod is None:
        _explain_from_decisions(answer, lookup, key, decisions, stories)
    elif sighting.exists and not pod.node:
        answer.status = "pending"
        answer.say(f"Pod {key} has been pending for {took(pod.created, lookup.time)}.")
        _explain_verdict(answer, pod, verdicts, stories)
        if verdicts and (promise := _promise(verdicts[-1])):
            _explain_deadline(answer, stories[promise], lookup.time)
        _explain_delays(answer, verdicts, stories, lookup.time)
    else:
        _explain_past(answer, pod, sighting.gone, end if waited else None)
        _explain_arrival(answer, pod.node, stories)
        if end:
            _explain_delays(answer, verdicts, stories, end.time)
        _explain_ending(answer, lookup, pod, sighting.gone, decisions)
    if seen and waited:
        _cite_blind_spells(answer, lookup.as_of(end) if end else lookup, seen[0])
    answer.cite([*changes(seen)[-MOST_VERDICTS:], *verdicts, sighting.gone])
    for story in stories.values():
        _cite_story(answer, lookup, story, pod.node if pod else "")
    return answer


def _verdicts(decisions: list[Entry]) -> list[Entry]:
    """Without the one that follows each scale-up, to say that its own pods are covered."""
    found = [entry for entry in decisions if isinstance(entry.event, VERDICTS)]
    return [
        entry
        for before, entry in zip([None, *found], found, strict=False)
        if not (before and _promise(entry) == before.seq and not getattr(entry.event, "held", None))
    ][-MOST_VERDICTS:]


def _uid(entry: Entry) -> str:
    return entry.event.uid if isinstance(entry.event, Pod) else ""


def _promise(verdict: Entry) -> int | None:
    if isinstance(verdict.event, ScaleUpDeclined):
        return None
    return verdict.event.decision if isinstance(verdict.event, Sequel) else verdict.seq


def _name(promise: int, story: list[Entry]) -> str:
    match story[0].event if story else None:
        case ScaleUpDecided(group=group):
            return f"scale-up #{promise} of {group}"
        case CapacityAdopted(group=group):
            return f"capacity that {group} already had on the way (#{promise})"
    return f"promise #{promise}"


def _explain_verdict(
    answer: Answer, pod: Pod | None, verdicts: list[Entry], stories: dict[int, list[Entry]]
) -> None:
    match verdict := verdicts[-1].event if verdicts else None:
        case ScaleUpDeclined(reason=NoGroupCanHelp(groups=groups)) if groups:
            answer.add("It gets no new node, because no group can help it.")
            answer.reasons += groups
            answer.sections["What rules out each group:"] = rejected_by(verdict)
        case ScaleUpDeclined(reason=reason):
            answer.because(f"{answer.paragraphs.pop()} It gets no new node, because", reason)
        case None if pod and pod.unschedulable is None:
            answer.add("The scheduler has not called it unschedulable, so Capstan leaves it alone.")
        case None:
            answer.add("Capstan has logged no decision about it.")
        case _:
            promise = _promise(verdicts[-1]) or 0
            outcome = outcome_of(stories[promise]) or "not in the log any more"
            answer.add(f"It is covered by {_name(promise, stories[promise])}: {outcome}.")
            if isinstance(verdict, DuplicateSuppressed) and verdict.held:
                answer.because("That is held up, because", verdict.held)


def _explain_deadline(answer: Answer, story: list[Entry], now: datetime) -> None:
    due = last_of(story, ScaleUpDecided, PromiseResumed)
    is_running = outcome_of(story).startswith(UNDER_WAY) and not answer.reasons
    if due and is_running and due[1].deadline > now:
        answer.add(f"The group has until {moment(due[1].deadline)} to deliver.")


def _explain_past(answer: Answer, pod: Pod, gone: Entry | None, end_of_wait: Entry | None) -> None:
    if not pod.node:
        life = "was deleted before it was scheduled"
    elif gone:
        life = f"ran on node {pod.node} until {moment(gone.time)}"
    else:
        life = f"is {'terminating ' if pod.deleting else ''}on node {pod.node}"
    answer.status = "gone" if gone else "leaving" if pod.deleting else "scheduled"
    wait = f"was pending for {took(pod.created, end_of_wait.time)}, and " if end_of_wait else ""
    answer.say(f"Pod {pod.key} {wait}{life}.")


def _explain_ending(
    answer: Answer, lookup: Lookup, pod: Pod, gone: Entry | None, decisions: list[Entry]
) -> None:
    if pod.node and (gone or pod.deleting or last_of(decisions, RemovalDecided)):
        left = explain_departure(answer, lookup, pod.node, "Its node", by=gone)
        if not left and (gone or pod.deleting):
            answer.say("Its node was not being removed when it ended.")
    elif not pod.node and (declined := last_of(decisions, ScaleUpDeclined)):
        answer.sections["What last ruled out each group:"] = rejected_by(declined[1])


def _explain_arrival(answer: Answer, node: str, stories: dict[int, list[Entry]]) -> None:
    for promise, story in reversed(stories.items()):
        for entry in story:
            if isinstance(entry.event, NodeArrived) and entry.event.node == node:
                after = took(story[0].time, entry.time)
                answer.add(f"The node came from {_name(promise, story)}, and took {after}.")
                return
    if stories:
        promise, story = next(reversed(stories.items()))
        answer.add(f"It was covered by {_name(promise, story)}: {outcome_of(story)}.")


def _explain_from_decisions(
    answer: Answer,
    lookup: Lookup,
    key: str,
    decisions: list[Entry],
    stories: dict[int, list[Entry]],
) -> None:
    if not decisions:
        answer.say(f"The log holds nothing about pod {key} up to {moment(lookup.time)}.")
        return
    answer.say(f"Only the decisions about pod {key} are left; its observations were dropped.")
    if removal := last_of(decisions, RemovalDecided):
        entry, intent = removal
        story = lookup.story(entry.seq)
        answer.say(f"Removal #{entry.seq} from {intent.group} chose its node: {outcome_of(story)}.")
        answer.cite([entry, story[-1]])
    if verdicts := _verdicts(decisions):
        answer.say(f"As of {moment(verdicts[-1].time)}:")
        _explain_verdict(answer, None, verdicts, stories)


def _explain_delays(
    answer: Answer, verdicts: list[Entry], stories: dict[int, list[Entry]], end: datetime
) -> None:
    """Where the time went, apart from what the sentences so far have said."""
    lasted: dict[str, timedelta] = {}
    causes: dict[str, str] = {}
    ends = [*(entry.time for entry in verdicts[1:]), end]
    for entry, until in zip(verdicts, ends, strict=False):
        if isinstance(entry.event, ScaleUpDeclined):
            topic = entry.event.reason.code
            causes[topic] = f"it got no new node, because {entry.event.reason.explain()}"
        else:
            promise = _promise(entry) or 0
            topic = _name(promise, stories[promise])
            causes[topic] = (
                f"it waited for {topic}: {outcome_of(stories[promise]) or 'not in the log'}"
            )
        lasted[topic] = lasted.get(topic, timedelta()) + (min(until, end) - entry.time)
    if verdicts and answer.status == "pending":
        del lasted[topic]
    untold = [topic for topic in lasted if topic not in " ".join(answer.paragraphs)]
    for topic in sorted(untold, key=lambda topic: -lasted[topic])[:2]:
        if lasted[topic] >= _WORTH_TELLING:
            answer.say(f"For {took(end - lasted[topic], end)} {causes[topic]}.")


def _cite_story(answer: Answer, lookup: Lookup, story: list[Entry], node: str) -> None:
    """Of the Machines of a scale-up, the one that the pod landed on, or else the first few."""
    arrivals = [entry.event for entry in story if isinstance(entry.event, NodeArrived)]
    awaited = [entry.event.machine for entry in story if isinstance(entry.event, MachineAwaited)]
    ours = [arrival.machine for arrival in arrivals if arrival.node == node]
    machines = ours or awaited[:MOST_MACHINES]
    for entry in story:
        match entry.event:
            case MachineAwaited(machine=machine) | NodeArrived(machine=machine):
                answer.cite([entry] if machine in machines else [])
            case DuplicateSuppressed() | NodeDidNotHelp():
                continue
            case _:
                answer.cite([entry])
    for machine in machines if answer.status == "pending" else ():
        last = lookup.last(f"machine/{machine}", Machine)
        answer.cite([last])
        if last and machine == machines[0] and outcome_of(story).startswith(UNDER_WAY):
            answer.say(f"{last.event.describe().rstrip('.')}.")


def _cite_blind_spells(answer: Answer, lookup: Lookup, first: Entry) -> None:
    kinds = (ControllerStarted, ControllerStopped, ViewLost, ViewSynced)
    found = [*lookup.newest(None, *kinds, after=first.seq, limit=MOST_VERDICTS)]
    spells = [
        f"{what} {counted(count, 'time')}"
        for kind, what in (
            (ControllerStarted, "was started"),
            (ViewLost, "lost sight of the cluster"),
        )
        if (count := sum(isinstance(entry.event, kind) for entry in found))
    ]
    if spells:
        answer.say(f"Meanwhile Capstan {' and '.join(spells)}.")
        answer.cite(found)
