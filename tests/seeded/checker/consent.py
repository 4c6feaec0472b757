"""What a user allows consolidation to disrupt: where, when, which pods and how many."""

import math
from datetime import timedelta

from controller.model.reasons.consolidation import BackToPreferred, CostsLess
from controller.model.reasons.disruption_methods import NodeLongUnneeded
from controller.simulation.documents import annotations_of, dig, is_deleting, is_finished
from tests.seeded.checker import tolerances
from tests.seeded.checker.capacity import is_daemon
from tests.seeded.checker.history import GROUP_KINDS, key_of, now, uid_of

CONSOLIDATE = "cluster.x-k8s.io/autoscaling-options-consolidate"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
HOUR = timedelta(hours=1)


def is_on(group, settings):
    note = annotations_of(group).get(CONSOLIDATE)
    return note == "true" if note else settings.consolidate


def is_replaced(victim):
    return isinstance(victim.motive, CostsLess | BackToPreferred)


class Consent:
    def __init__(self, history):
        self._history = history
        self._switched = {}
        """By group: when its annotation last changed."""
        self._protected = {}
        """By Node or bound pod: since when it has asked not to be disrupted."""
        self._drains = {}
        """By the UID of a Machine and the number of a decision: that entry, and the pods hit."""

    def record(self, write):
        document = write.after or write.before
        key, notes = key_of(document), annotations_of(document)
        if document["kind"] in GROUP_KINDS:
            if write.before and annotations_of(write.before).get(CONSOLIDATE) != notes.get(
                CONSOLIDATE
            ):
                self._switched[key] = now()
        elif notes.get(DO_NOT_DISRUPT) == "true" and (
            document["kind"] == "Node" or dig(document, "spec.nodeName")
        ):
            self._protected.setdefault(key, now())
        else:
            self._protected.pop(key, None)

    def objection(self, entry, testimony):
        """Why this decision to drain a node for a replacement is wrong, if it is."""
        group, windows = entry.event.group, testimony.autoscaler.settings.consolidation_window
        if self._is_on(group, testimony) is False:
            return f"consolidated {group}, where that is off"
        if windows and not any(each.end(entry.time) for each in windows):
            return f"consolidated {group} at {entry.time:%H:%M:%S}, outside the windows"
        return None

    def judge_drain(self, write, entry, victim):
        """At the first eviction from a victim, or else at the deletion of its Machine."""
        is_optional = is_replaced(victim) or isinstance(victim.motive, NodeLongUnneeded)
        if not is_optional or (victim.uid, entry.seq) in self._drains:
            return
        testimony = write.testimony
        pods = [
            pod
            for pod in self._history.all("Pod")
            if dig(pod, "spec.nodeName") == victim.node
            and not (is_daemon(pod) or is_deleting(pod) or is_finished(pod))
        ]
        self._drains[victim.uid, entry.seq] = entry, set(map(uid_of, pods))
        if self._is_on(entry.event.group, testimony):
            for key in (f"Node/{victim.node}", *map(key_of, pods)):
                if self._protected.get(key, math.inf) < testimony.ago(tolerances.RACE):
                    yield f"drained {victim.node} against the do-not-disrupt of {key}"
        if pods and (limit := testimony.autoscaler.settings.max_evictions_per_hour):
            hour = (
                hit
                for each, hit in self._drains.values()
                if testimony.holds(each) and timedelta(0) <= entry.time - each.time < HOUR
            )
            if (count := len(set().union(*hour))) > limit:
                yield f"evicted {count} pods in an hour, with a limit of {limit}"

    def _is_on(self, group, testimony):
        """None while the view may not show the latest change of that."""
        if self._switched.get(group, -math.inf) >= testimony.horizon():
            return None
        found = self._history.get(group)
        return found and is_on(found, testimony.autoscaler.settings)
