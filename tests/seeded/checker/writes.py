"""Invariants 1, 4 and 5: each write of ours, judged at the instant at which the server takes it.

Every rule yields what it finds wrong.
"""

from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.events.traces import NodeLeftoversFound, SoftTaintsDecided
from controller.simulation.documents import annotations_of, dig, name_of
from tests.seeded.checker import tolerances
from tests.seeded.checker.effects import GROUP_RECEIPT, SOFT_TAINT, Act, Effect, effects_of
from tests.seeded.checker.history import bounds_of, key_of, now, replicas_of, uid_of


class OurWrite:
    """Made before the history has taken the write in."""

    def __init__(self, write, history, testimony):
        self.history = history
        self.testimony = testimony
        self.before, self.after = write.before or write.after, write.after
        self.key, self.kind = key_of(self.before), self.before["kind"]
        self.effects = effects_of(write)
        self.change = replicas_of(self.after) - replicas_of(self.before) if self.after else 0
        self.node = {"Node": name_of(self.before), "Pod": dig(self.before, "spec.nodeName")}.get(
            self.kind
        )
        self.subject = history.machine_on(self.node) if self.node else self.before
        """The Machine, set or group that the write bears on, if any."""
        self.group = self.subject and history.group_of(self.subject)

    @property
    def restores(self):
        """It takes back a decrement that Cluster API never passed on, which its receipt proves."""
        tokens = annotations_of(self.before).get(GROUP_RECEIPT, "").split(",")
        return Effect(Act.RELEASE, GROUP_RECEIPT) in self.effects and 0 < self.change <= len(tokens)

    @property
    def actions(self):
        """All but the removal of our own traces, which needs no log, no view and no unpausing."""
        exempt = (Act.RELEASE, Act.RAISE) if self.restores else (Act.RELEASE,)
        return [effect for effect in self.effects if effect.act not in exempt]

    def removals(self):
        return self.testimony.intents(RemovalDecided, self.group and key_of(self.group))

    def scale_up(self):
        """The intent that this write carries out, if any."""
        fitting = (
            intent
            for intent in self.testimony.intents(ScaleUpDecided, self.key)
            if intent.event.replicas_after == replicas_of(self.after)
            and intent.event.group_uid == uid_of(self.before)
        )
        return next(fitting, None)


def without_intent(write):
    for effect in write.actions:
        if effect.act is not Act.OVERWRITE and not _is_intended(write, effect):
            yield f"{effect.act.value} {write.key} without an open intent in the log {effect.what}"


def _is_intended(write, effect):
    intents = write.testimony.intents
    if effect.act is Act.RAISE:
        return write.scale_up() is not None
    if effect.act is Act.TAKE_OVER:
        return any(write.node in each.event.inherited for each in intents(NodeLeftoversFound))
    if effect.what == SOFT_TAINT:
        return any(write.node in each.event.add for each in intents(SoftTaintsDecided))
    victims = [victim for each in write.removals() for victim in each.victims]
    if write.node:
        return effect.act is not Act.DELETE and any(v.node == write.node for v in victims)
    if write.kind == "Machine":
        return any(victim.uid == uid_of(write.before) for victim in victims)
    return effect.act is not Act.DELETE and bool(write.group and write.removals())


def out_of_bounds(write):
    if not write.change or write.restores or key_of(write.group) != write.key:
        return
    bounds, after = bounds_of(write.before), replicas_of(write.after)
    if bounds is None:
        yield f"resized {write.key}, which has no minimum and maximum"
    elif (after > bounds[1] and write.change > 0) or (after < bounds[0] and write.change < 0):
        yield f"took {write.key} to {after} replicas, outside {bounds[0]} to {bounds[1]}"


def blind_overwrite(write):
    for effect in write.effects:
        if effect.act is Act.OVERWRITE:
            yield f"{effect.act.value} {write.key}: {effect.what}"
    if not write.change or write.restores or key_of(write.group) != write.key:
        return
    intents = write.removals() if write.change < 0 else [write.scale_up()]
    seen = {size for intent in intents if intent for size in intent.known_sizes}
    if seen and replicas_of(write.before) not in seen:
        yield f"overwrote {replicas_of(write.before)} replicas of {write.key}, having seen {seen}"


def from_stale_view(write):
    if not write.actions:
        return
    testimony, history = write.testimony, write.history
    if testimony.blind_since < testimony.ago(testimony.flight_seconds):
        yield f"wrote {write.key} while its log says that the view is stale"
    if not (write.change or Effect(Act.DELETE) in write.effects):
        return
    horizon = now() - tolerances.UNNOTICED_LAG
    for key in map(
        key_of, (*history.all("Node"), *filter(history.is_ours, history.all("Machine")))
    ):
        is_seen = key in testimony.seen or f"Unreadable/{key}" in testimony.seen
        if history.since(key, "exists") < horizon and not is_seen:
            yield f"wrote {write.key} from a view that has long lacked {key}"
    for key in sorted(testimony.seen & history.departed.keys()):
        if history.departed[key][0] < horizon:
            yield f"wrote {write.key} from a view that still shows {key}, which is long gone"


def while_paused(write):
    if not (write.actions and write.subject):
        return
    seconds = tolerances.NODE_WRITE if write.node else tolerances.RACE
    itself = not write.node and write.history.since(write.key, "paused") <= now()
    if itself or write.history.paused_since(write.subject) < write.testimony.ago(seconds):
        yield f"{write.actions[0].act.value} {write.key}, which someone else has paused"


def to_another_cluster(write):
    if write.node or write.history.is_ours(write.before):
        return
    # While no Machine anywhere has a Node, nothing can show that a filter names the wrong Cluster.
    filters = write.testimony.autoscaler.settings.node_group_auto_discovery
    is_named = any(each.cluster_name == dig(write.before, "spec.clusterName") for each in filters)
    if not is_named or any(dig(each, "status.nodeRef") for each in write.history.all("Machine")):
        yield f"wrote {write.key}, which belongs to another Cluster"


def without_lease(write):
    autoscaler = write.testimony.autoscaler
    settings = autoscaler.settings
    if settings.dry_run:
        yield f"wrote {write.key} in a dry run"
    elif settings.leader_elect:
        lease = write.history.get(
            f"Lease/{settings.namespace}/{settings.leader_elect_resource_name}"
        )
        if (holder := dig(lease, "spec.holderIdentity")) != autoscaler.identity:
            yield f"wrote {write.key} as {autoscaler.identity}, while {holder} holds the Lease"


RULES = (
    (1, without_intent),
    (4, out_of_bounds),
    (4, blind_overwrite),
    (5, from_stale_view),
    (5, while_paused),
    (5, to_another_cluster),
    (5, without_lease),
)
