"""Why a workload's pods wait, told through the one that has waited longest."""

from controller.audit.lookup import Lookup
from controller.audit.why.answer import WhyAnswer
from controller.audit.why.pod_history import SCALE_UP_DECISIONS
from controller.audit.why.pods import why_pod
from controller.model.event import Gone
from controller.model.events.removal import RemovalDecided
from controller.model.facts.pods import Pod
from controller.model.prose import counted

MOST_DECISIONS = 10
MOST_LOOKED_UP = 10


def why_workload(lookup: Lookup, subject: str) -> WhyAnswer:
    decisions = [*lookup.newest(subject, *SCALE_UP_DECISIONS, RemovalDecided, limit=MOST_DECISIONS)]
    events = [entry.event for entry in decisions if isinstance(entry.event, SCALE_UP_DECISIONS)]
    named = [pod.key for event in events for pod in event.pods if pod.workload == subject]
    pods = _recent_pods(lookup, subject)
    # A pod that has been pending for long has no recent observation.
    unseen = [key for key in dict.fromkeys(named) if key not in pods]
    for key in unseen[:MOST_LOOKED_UP]:
        sighting = lookup.sighting(Pod, key, f"pod/{key}")
        pods[key] = sighting.fact if sighting.exists else None

    pending = [pod for pod in pods.values() if pod and not pod.node and not pod.deleting]
    if pending:
        answer = why_pod(lookup, min(pending, key=lambda pod: (pod.created, pod.key)).key)
        bound = "at least " if unseen[MOST_LOOKED_UP:] else ""
        lead = f"{subject} has {bound}{counted(len(pending), 'pending pod')}."
        lead += " What follows is about the oldest." if len(pending) > 1 else ""
    elif named:
        answer = why_pod(lookup, named[0])
        lead = f"What follows is about the last pod of {subject} that Capstan decided about."
        if answer.status != "unknown":
            answer.status = "scheduled" if any(pods.values()) else "gone"
            lead = f"No pod of {subject} is pending. What follows is about the last that was."
    else:
        answer = WhyAnswer("scheduled" if any(pods.values()) else "unknown")
        lead = f"No pod of {subject} is known to be pending, or to have needed a new node."
    answer.paragraphs.insert(0, lead)
    removals = [entry for entry in decisions if isinstance(entry.event, RemovalDecided)]
    if removals:
        answer.say(f"The last removal to move one of the workload's pods was #{removals[0].seq}.")
    answer.cite(removals)
    return answer


def _recent_pods(lookup: Lookup, subject: str) -> dict[str, Pod | None]:
    """By key, as last seen; None for one that is gone."""
    pods: dict[str, Pod | None] = {}
    for entry in lookup.newest(subject, Pod, Gone):
        match entry.event:
            case Pod(key=key) as pod:
                pods.setdefault(key, pod)
            case Gone("Pod", key):
                pods.setdefault(key, None)
    return pods
