"""Takes our pause, hooks, marks and receipts off a group. It needs nothing but the live objects.

The one danger is a decrement that Cluster API has yet to pass on. Were the victim to vanish first,
it would be replaced, and the late decrement would then take whichever Machine ranks first. The
receipts show such a decrement, so we wait for it. If the wait is in vain, because someone has
paused the group or the manager is down, the decrement is taken back before the hooks come off.
"""

from collections.abc import Iterable

from controller.acting.live import GroupObjects, Live
from controller.acting.retry import NotYet
from controller.kube.api import Api, Forbidden, NotFound
from controller.model.event import Outcome
from controller.model.events.scale_up import ReplicasWritten
from controller.model.names import FIELD_MANAGER, OUR_MARK, OUR_PAUSE
from controller.observing.annotations.parsing import AnnotationKeys
from controller.observing.cluster_api import ClusterApi
from controller.observing.malformed import Malformed


def traces_on(live: Live, names: AnnotationKeys) -> list[str]:
    """The keys of our annotations. A mark on a deleting Machine goes with that Machine."""
    notes = live.annotations
    keys = [names.pre_drain_hook, names.pre_terminate_hook, names.group_receipt, names.set_receipt]
    if notes.get(names.paused) == OUR_PAUSE:
        keys.append(names.paused)
    if notes.get(names.delete_machine) == OUR_MARK and not live.deleting:
        keys.append(names.delete_machine)
    return [key for key in keys if key in notes]


def awaited_step(objects: GroupObjects, names: AnnotationKeys) -> str:
    """What has to happen before the group can be released; empty if nothing."""
    if objects.group and _unabsorbed(objects, objects.group, names):
        return f"Cluster API to pass on the lower replicas of {objects.group.key}"
    owners = {machine.owner for machine in _receipted(objects, names)}
    pools = [objects.group] if objects.group and objects.group.kind == "MachinePool" else []
    for found in (*objects.sets, *pools):
        if (found.key in owners or found.receipt(names.set_receipt)) and not found.has_acted:
            return f"{found.key} to act on its lower replicas"
    return ""


def _receipted(objects: GroupObjects, names: AnnotationKeys) -> list[Live]:
    """The Machines that we still hold, and for which the group's replicas are lowered."""
    receipt = objects.group.receipt(names.group_receipt) if objects.group else ()
    return [each for each in objects.machines if each.uid in receipt and traces_on(each, names)]


def _unabsorbed(objects: GroupObjects, group: Live, names: AnnotationKeys) -> int:
    """How much of our decrement has not reached whatever deletes Machines."""
    held = _receipted(objects, names)
    if group.kind == "MachinePool":
        excess = objects.kept_by(group) - group.replicas
    else:
        # A set with a receipt of its own was lowered by us, before its group.
        owners = {machine.owner for machine in held}
        sets = [s for s in objects.sets if s.key in owners and not s.receipt(names.set_receipt)]
        excess = max((found.replicas for found in sets), default=0) - group.replicas
    return max(0, min(excess, len(held)))


def restoration(cluster_api: ClusterApi, objects: GroupObjects) -> int:
    """By how much a release raises replicas, if Cluster API does not act in time."""
    group = objects.group
    excess = _unabsorbed(objects, group, cluster_api.names) if group else 0
    return excess if group and excess and _is_our_number(cluster_api, group) else 0


class Release:
    """One release, which may take several attempts."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.changes: list[str] = []
        self._restored: Live | None = None

    def outcomes(self, decision: int) -> list[Outcome]:
        """What to log, if the group's replicas had to be raised again."""
        if group := self._restored:
            return [ReplicasWritten(decision, group.key, group.replicas, group.generation)]
        return []

    async def attempt(
        self, cluster_api: ClusterApi, objects: GroupObjects, *, overdue: bool
    ) -> None:
        names, group = cluster_api.names, objects.group
        if not overdue and (awaited := awaited_step(objects, names)):
            raise NotYet(awaited)
        if group and (excess := restoration(cluster_api, objects)):
            prune = {names.group_receipt: None}
            group = self._restored = await group.amend(self._api, prune, group.replicas + excess)
            self.changes.append(f"{group.ref}: restored replicas to {group.replicas}")
        # The pause goes before the hooks, since the drain that they hold back may evict us.
        try:
            if group and names.paused in traces_on(group, names):
                group = await self._strip(group, [names.paused])
        except Forbidden:
            await self._strip_all(names, [*objects.machines, *_sets_below(objects)])
            raise
        # Receipts go last: a hook without its receipt would look like a decrement yet to be made.
        await self._strip_all(names, objects.machines)
        try:
            await self._strip_all(names, [group] if group else [])
        except Forbidden:
            await self._strip_all(names, _sets_below(objects))
            raise
        await self._strip_all(names, _sets_below(objects))

    async def _strip_all(self, names: AnnotationKeys, objects: Iterable[Live]) -> None:
        for live in objects:
            if keys := traces_on(live, names):
                await self._strip(live, keys)

    async def _strip(self, live: Live, keys: list[str]) -> Live | None:
        try:
            stripped = await live.amend(self._api, dict.fromkeys(keys))
        except NotFound:
            return None
        self.changes.append(f"{live.ref}: removed {', '.join(keys)}")
        return stripped


def _sets_below(objects: GroupObjects) -> list[Live]:
    """These and the Machines are released even if we may no longer patch their group."""
    return [found for found in objects.sets if not objects.group or found.key != objects.group.key]


def _is_our_number(cluster_api: ClusterApi, group: Live) -> bool:
    """If someone has set replicas since, the size is their decision."""
    try:
        return cluster_api.group(group.document).replicas_manager in ("", FIELD_MANAGER)
    except Malformed:
        return True
