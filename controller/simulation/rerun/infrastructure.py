"""The provider as the log shows it: how long Machines took to come and go, and which never came."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median_low

from controller.kube.api import Json, Query
from controller.simulation import kinds, names
from controller.simulation.cluster import InMemoryCluster
from controller.simulation.documents import Key, dig, is_deleting
from controller.simulation.provider import BootFault
from controller.simulation.reconciling import Model
from controller.simulation.rerun.recording import Recording
from controller.status.lives import MachineLife

ASSUMED_BOOT_SECONDS = 120
ASSUMED_SHUTDOWN_SECONDS = 30
SAME_ATTEMPT = timedelta(minutes=2)
SAME_DELAY = timedelta(minutes=30)


@dataclass(frozen=True, slots=True, eq=False)
class RecordedBoot:
    """One recorded Machine's start."""

    time: datetime
    until: datetime
    outcome: Json
    """A patch for a SimulatedMachine's spec."""
    head_start_seconds: float = 0
    """How long it had been booting when the recording began."""

    @property
    def remainder(self) -> Json:
        if not self.head_start_seconds:
            return self.outcome
        left = self.outcome["bootSeconds"] - self.head_start_seconds
        return self.outcome | {"bootSeconds": max(left, 1)}

    @property
    def failed(self) -> bool:
        return "fault" in self.outcome


@dataclass(frozen=True, slots=True)
class RecordedShutdown:
    """One recorded deletion without its drain, which the simulation does itself."""

    time: datetime
    until: datetime
    seconds: float


class MachineHistory:
    """How a group's Machines boot and shut down at any time, going by the recorded ones."""

    def __init__(self, recording: Recording) -> None:
        self._attempts = defaultdict[str, list[RecordedBoot]](list)
        self._shutdowns = defaultdict[str, list[RecordedShutdown]](list)
        self._repeated: set[RecordedBoot] = set()
        for life in recording.lives.machines:
            group = recording.lives.group_of(life.machine.owner)
            if attempt := _attempt(life, recording):
                self._attempts[group].append(attempt)
            if life.node and life.deleted and life.gone and life.deleted > recording.start:
                seconds = (life.gone - life.deleted - life.draining).total_seconds()
                self._shutdowns[group].append(RecordedShutdown(life.deleted, life.gone, seconds))
        self._boots = [a for found in self._attempts.values() for a in found if not a.failed]

    def has_booted(self, group: str) -> bool:
        return not all(attempt.failed for attempt in self._attempts[group])

    def start(self, group: str, time: datetime) -> Json:
        """Repeats a recorded start of that moment, so that a batch fails in the same part."""
        attempts = sorted(self._attempts[group], key=lambda attempt: abs(attempt.time - time))
        for attempt in attempts:
            if attempt not in self._repeated and abs(attempt.time - time) <= SAME_ATTEMPT:
                self._repeated.add(attempt)
                return attempt.remainder
        for attempt in attempts:
            if attempt.failed and attempt.time <= time <= attempt.until:
                return attempt.outcome
        boots = [attempt for attempt in attempts if not attempt.failed] or self._boots
        nearest = min(boots, key=lambda attempt: abs(attempt.time - time), default=None)
        return nearest.outcome if nearest else {"bootSeconds": ASSUMED_BOOT_SECONDS}

    def shutdown_seconds(self, group: str, time: datetime) -> float:
        """The usual time, or longer where a recorded deletion was held up, as by a hook."""
        own = self._shutdowns[group]
        known = own or [each for found in self._shutdowns.values() for each in found]
        usual = median_low([each.seconds for each in known] or [ASSUMED_SHUTDOWN_SECONDS])
        nearest = min(own, key=lambda each: abs(each.time - time), default=None)
        if nearest is None or time < nearest.time - SAME_DELAY:
            return usual
        return max(usual, min(nearest.seconds, (nearest.until - time).total_seconds()))


def _attempt(life: MachineLife, recording: Recording) -> RecordedBoot | None:
    """None if the log does not show how it went."""
    machine, node = life.machine, life.node
    if node and node.readiness and node.born > recording.start:
        began = life.born if life.born > recording.start else machine.created
        usable = node.usable or node.readiness[0]
        outcome = {
            "bootSeconds": max((node.born - began).total_seconds(), 1),
            "node": {"notReadySeconds": round((usable - node.born).total_seconds())},
        }
        return RecordedBoot(life.born, life.born, outcome, (life.born - began).total_seconds())
    if (node and node.readiness) or not (life.given_up or machine.failure or machine.unhealthy):
        return None
    fault = BootFault.OUT_OF_STOCK if machine.refusal else BootFault.NEVER_BOOTS
    fault = BootFault.NO_NODE if machine.provider_id else fault
    fault = BootFault.FAILS if machine.failure else fault
    failure = {"fault": fault.value, "faultMessage": machine.failure or machine.progress or None}
    return RecordedBoot(life.born, life.deleted or recording.end, failure)


class InfrastructureReplay(Model):
    """Writes the recorded boot time or fault into each new instance, ahead of the provider."""

    def __init__(
        self, world: InMemoryCluster, history: MachineHistory, groups: dict[str, str]
    ) -> None:
        """`groups` gives the recorded key for each simulated name."""
        super().__init__()
        self._clock = world.clock
        self._history = history
        self._groups = groups
        self._handled: set[tuple[str, bool]] = set()
        self._instances = self.cache(world.management, Query(kinds.INFRA_MACHINES))
        self.queue(self._reconcile).follow(self._instances)

    async def _reconcile(self, key: Key) -> None:
        if (instance := self._instances.get(key)) is None:
            return
        stage = instance["metadata"]["uid"], is_deleting(instance)
        if stage in self._handled:
            return
        self._handled.add(stage)
        group = self._groups[dig(instance, "spec.node.annotations")[names.GROUP]]
        has_booted, now = dig(instance, "spec.providerID"), self._clock.now()
        if has_booted and is_deleting(instance):
            shutdown = {"shutdownSeconds": self._history.shutdown_seconds(group, now)}
            await self._instances.patch(instance, {"spec": shutdown})
        elif not has_booted and not is_deleting(instance):
            await self._instances.patch(instance, {"spec": self._history.start(group, now)})
