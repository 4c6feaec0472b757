"""Why a pod waits, or waited, and why it went."""

from collections import defaultdict
from datetime import datetime, timedelta

from controller.audit.lookup import Lookup
from controller.audit.replacements import replacement_behind
from controller.audit.story import outcome_of, rejected_by, steps_of, took
from controller.audit.why.answer import VIEW_CHANGES, WhyAnswer, changes, last_of
from controller.audit.why.departures import LoggedRemoval, explain_departure, find_departure
from controller.audit.why.pod_history import MOST_DECISIONS, LoggedPromise, PodHistory, promise_id
from controller.audit.why.replacements import explain_replacement
from controller.model.event import Entry
from controller.model.events.lifecycle import ControllerStarted, ViewLost
from controller.model.events.promises import (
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

MOST_MACHINES = 3
"""Of a large scale-up, only so many are cited."""
MOST_DELAYS = 2
SHORTEST_DELAY = timedelta(seconds=10)


def why_pod(lookup: Lookup, key: str) -> WhyAnswer:
    answer, history = WhyAnswer(), PodHistory(lookup, key)
    if history.pod is None:
        _explain_from_decisions(answer, lookup, history)
    elif history.pod.node or history.gone:
        _explain_past(answer, lookup, history, history.pod)
    else:
        _explain_pending(answer, lookup, history, history.pod)
    if history.observations and history.has_waited:
        _explain_interruptions(answer, lookup, history)
    answer.cite(changes(history.observations)[-MOST_DECISIONS:])
    answer.cite([*history.scale_up_decisions, history.gone])
    for promise in history.promises.values():
        machines = _machines_to_cite(promise, history.pod.node if history.pod else "")
        _cite_promise(answer, promise, machines)
        if answer.status == "pending":
            _explain_machines(answer, lookup, promise, machines)
    return answer


def _explain_pending(answer: WhyAnswer, lookup: Lookup, history: PodHistory, pod: Pod) -> None:
    answer.status = "pending"
    answer.say(f"Pod {pod.key} has been pending for {took(pod.created, lookup.time)}.")
    if history.scale_up_decisions:
        latest = history.scale_up_decisions[-1]
        _explain_decision(answer, history, latest)
        _explain_deadline(answer, history.promise_in(latest), lookup.time)
        _explain_delays(answer, history, lookup.time, but=_delay(history, latest)[0])
    elif pod.unschedulable is None:
        answer.add("The scheduler has not called it unschedulable, so Capstan leaves it alone.")
    else:
        answer.add("Capstan has logged no decision about it.")


def _explain_decision(answer: WhyAnswer, history: PodHistory, decision: Entry) -> None:
    if promise := history.promise_in(decision):
        outcome = promise.outcome or "not in the log any more"
        answer.add(f"It is covered by {promise.name}: {outcome}.")
    match decision.event:
        case DuplicateSuppressed(held=held) if held:
            answer.because("That is held up, because", held)
        case ScaleUpDeclined(reason=NoGroupCanHelp(groups=groups)) if groups:
            answer.add("It gets no new node, because no group can help it.")
            answer.reasons += groups
            answer.sections["What rules out each group:"] = rejected_by(decision.event)
        case ScaleUpDeclined(reason=reason):
            answer.because("It gets no new node, because", reason, new_paragraph=False)


def _explain_deadline(answer: WhyAnswer, promise: LoggedPromise | None, now: datetime) -> None:
    is_held_up = bool(answer.reasons)
    if promise and promise.is_under_way and not is_held_up:
        due = last_of(promise.entries, ScaleUpDecided, PromiseResumed)
        if due and due.event.deadline > now:
            answer.add(f"The group has until {moment(due.event.deadline)} to deliver.")


def _explain_past(answer: WhyAnswer, lookup: Lookup, history: PodHistory, pod: Pod) -> None:
    gone, end = history.gone, history.end_of_wait
    if gone:
        answer.status = "gone"
        life = f"ran on node {pod.node} until {moment(gone.time)}"
    elif pod.deleting:
        answer.status, life = "leaving", f"is terminating on node {pod.node}"
    else:
        answer.status, life = "scheduled", f"is on node {pod.node}"
    if not pod.node:
        life = "was deleted before it was scheduled"
    if end and history.has_waited:
        life = f"was pending for {took(pod.created, end.time)}, and {life}"
    answer.say(f"Pod {pod.key} {life}.")
    _explain_node_origin(answer, history, pod.node)
    if end:
        _explain_delays(answer, history, end.time)
    if pod.node:
        _explain_eviction(answer, lookup, history, pod)
    elif declined := last_of(history.decisions, ScaleUpDeclined):
        answer.sections["What last ruled out each group:"] = rejected_by(declined.event)


def _explain_node_origin(answer: WhyAnswer, history: PodHistory, node: str) -> None:
    newest_first = [*reversed(history.promises.values())]
    for promise in newest_first:
        for entry in promise.entries:
            if isinstance(entry.event, NodeArrived) and entry.event.node == node:
                after = took(promise.entries[0].time, entry.time)
                answer.add(f"The node came from {promise.name}, and took {after}.")
                return
    if newest_first:
        answer.add(f"It was covered by {newest_first[0].name}: {newest_first[0].outcome}.")


def _explain_eviction(answer: WhyAnswer, lookup: Lookup, history: PodHistory, pod: Pod) -> None:
    has_ended = history.gone or pod.deleting
    if not (has_ended or last_of(history.decisions, RemovalDecided)):
        return
    # A removal that began after the pod had gone is not what ended it.
    began_in_time = not history.gone or find_departure(lookup.as_of(history.gone), pod.node)
    if began_in_time and (departure := find_departure(lookup, pod.node)):
        about_node = WhyAnswer()
        explain_departure(about_node, lookup, departure, "Its node")
        answer.say(about_node.paragraphs[0])
        answer.cite(about_node.chain)
        if isinstance(departure, LoggedRemoval):
            explain_replacement(answer, lookup, replacement_behind(lookup, departure.decision))
    elif has_ended:
        answer.say("Its node was not being removed when it ended.")


def _explain_from_decisions(answer: WhyAnswer, lookup: Lookup, history: PodHistory) -> None:
    key = history.key
    if not history.decisions:
        answer.say(f"The log holds nothing about pod {key} up to {moment(lookup.time)}.")
        return
    answer.say(f"Only the decisions about pod {key} are left; its observations were dropped.")
    if removal := last_of(history.decisions, RemovalDecided):
        seq, steps = removal.entry.seq, steps_of(lookup, removal.entry.seq)
        outcome = outcome_of(steps)
        answer.say(f"Removal #{seq} from {removal.event.group} chose its node: {outcome}.")
        answer.cite([removal.entry, steps[-1]])
        explain_replacement(answer, lookup, replacement_behind(lookup, removal.entry))
    if history.scale_up_decisions:
        latest = history.scale_up_decisions[-1]
        answer.say(f"As of {moment(latest.time)}:")
        _explain_decision(answer, history, latest)


def _explain_delays(answer: WhyAnswer, history: PodHistory, end: datetime, but: str = "") -> None:
    """Says where most of the wait went, apart from what the answer has said already."""
    durations = defaultdict[str, timedelta](timedelta)
    clauses: dict[str, str] = {}
    decisions = history.scale_up_decisions
    # Each decision stands until the next one.
    ends = [*(decision.time for decision in decisions[1:]), end]
    for decision, until in zip(decisions, ends, strict=False):
        cause, clause = _delay(history, decision)
        clauses[cause] = clause
        durations[cause] += min(until, end) - decision.time
    said = " ".join(answer.paragraphs)
    causes = [cause for cause in durations if cause != but and cause not in said]
    causes.sort(key=lambda cause: durations[cause], reverse=True)
    for cause in causes[:MOST_DELAYS]:
        if durations[cause] >= SHORTEST_DELAY:
            answer.say(f"For {took(end - durations[cause], end)} {clauses[cause]}.")


def _delay(history: PodHistory, decision: Entry) -> tuple[str, str]:
    """A name for what the pod waited for after this decision, and a clause that says so."""
    if isinstance(decision.event, ScaleUpDeclined):
        reason = decision.event.reason
        return reason.code, f"it got no new node, because {reason.explain()}"
    promise = history.promises[promise_id(decision)]
    return promise.name, f"it waited for {promise.name}: {promise.outcome or 'not in the log'}"


def _explain_interruptions(answer: WhyAnswer, lookup: Lookup, history: PodHistory) -> None:
    """Says how often Capstan restarted or lost its watches while the pod waited."""
    if history.end_of_wait:
        lookup = lookup.as_of(history.end_of_wait)
    start = history.observations[0].seq
    found = [*lookup.newest(None, *VIEW_CHANGES, after=start, limit=MOST_DECISIONS)]
    clauses = []
    if starts := sum(isinstance(entry.event, ControllerStarted) for entry in found):
        clauses.append(f"was started {counted(starts, 'time')}")
    causes = [entry.event.source for entry in found if isinstance(entry.event, ViewLost)]
    if ViewLost.LEASE in causes:
        clauses.append("waited for the Lease")
    if losses := len(causes) - causes.count(ViewLost.LEASE):
        clauses.append(f"lost sight of the cluster {counted(losses, 'time')}")
    if clauses:
        answer.say(f"Meanwhile Capstan {' and '.join(clauses)}.")
        answer.cite(found)


def _machines_to_cite(promise: LoggedPromise, node: str) -> list[str]:
    """The Machine that the pod landed on, or else the first few."""
    events = [entry.event for entry in promise.entries]
    own = [each.machine for each in events if isinstance(each, NodeArrived) and each.node == node]
    awaited = [each.machine for each in events if isinstance(each, MachineAwaited)]
    return own or awaited[:MOST_MACHINES]


def _cite_promise(answer: WhyAnswer, promise: LoggedPromise, machines: list[str]) -> None:
    for entry in promise.entries:
        event = entry.event
        is_about_other_pods = isinstance(event, DuplicateSuppressed | NodeDidNotHelp)
        is_about_other_machine = (
            isinstance(event, MachineAwaited | NodeArrived) and event.machine not in machines
        )
        if not is_about_other_pods and not is_about_other_machine:
            answer.cite([entry])


def _explain_machines(
    answer: WhyAnswer, lookup: Lookup, promise: LoggedPromise, machines: list[str]
) -> None:
    """Cites how each Machine was last seen, and says how far the first one has got."""
    latest = [lookup.last(f"machine/{machine}", Machine) for machine in machines]
    answer.cite(latest)
    if latest and latest[0] and promise.is_under_way:
        answer.say(f"{latest[0].event.describe().rstrip('.')}.")
