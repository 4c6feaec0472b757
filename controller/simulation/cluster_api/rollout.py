"""How a MachineDeployment divides its replicas among its sets.

Only counts enter here. Which Machine is marked, idle or being deleted is unknown at this level,
and that is why a decrement can cost a Machine of the wrong set.
"""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Share:
    """One set: its spec and status as seen, and the replicas that the plan gives it."""

    replicas: int
    machines: int
    available: int
    planned: int = field(init=False)

    def __post_init__(self) -> None:
        self.planned = self.replicas

    @property
    def is_settled(self) -> bool:
        return self.planned == self.replicas == self.machines


@dataclass(frozen=True, slots=True)
class Rollout:
    """The methods fill in `planned`. Old sets come oldest first."""

    replicas: int
    surge: int
    unavailable: int
    new: Share
    old: list[Share]

    def roll(self, *, in_place: bool) -> None:
        self._fill_new_set(self.replicas + self.surge)
        self._empty_old_sets()
        if in_place:
            self._spare_the_surge()
        self._break_deadlock()

    def replace_on_delete(self) -> None:
        self._fill_new_set(self.replicas)
        for share in self.old:
            share.planned = min(share.replicas, share.machines)
        for share in self.old:
            excess = sum(each.planned for each in self._all) - self.replicas
            share.planned -= min(max(excess, 0), share.planned)

    def scale_only(self, *, rolling: bool) -> None:
        """What `spec.paused` leaves: sizes follow replicas, but no Machine is replaced."""
        active = [share for share in self._all if share.replicas] or [self.new]
        if len(active) == 1:
            active[0].planned = self.replicas
        elif self.new.replicas == self.new.available == self.replicas:
            for share in self.old:
                share.planned = 0
        elif rolling:
            wanted = self.replicas + self.surge if self.replicas else 0
            present = sum(share.replicas for share in active)
            for share in active:
                share.planned = round(share.replicas * wanted / present)
            largest = max(active, key=lambda share: share.replicas)
            remainder = wanted - sum(share.planned for share in active)
            largest.planned = max(largest.planned + remainder, 0)

    @property
    def _all(self) -> list[Share]:
        return [*self.old, self.new]

    def _fill_new_set(self, ceiling: int) -> None:
        # A Machine that is still draining keeps its slot.
        free = ceiling - sum(max(share.replicas, share.machines) for share in self._all)
        self.new.planned = min(self.new.replicas + max(free, 0), self.replicas)

    def _empty_old_sets(self) -> None:
        floor = max(self.replicas - self.unavailable, 0)
        leaving = sum(max(s.machines - min(s.replicas, s.planned), 0) for s in self._all)
        arriving = max(self.new.replicas - self.new.available, 0)
        slots = sum(share.replicas for share in self._all) - leaving - arriving - floor
        spare = sum(share.available for share in self._all) - floor
        # Slots without an available Machine are given up before any others.
        steps = [(share, share.available) for share in self.old] + [(s, 0) for s in self.old]
        for share, keep in steps:
            size = max(share.planned - slots, keep)
            if size >= share.planned:
                continue
            if share.available:
                # The set picks its own victims, so any of them may be an available one.
                size = min(max(size, share.machines - max(spare, 0)), share.planned)
                spare -= min(max(share.machines - size, 0), share.available)
            slots -= share.planned - size
            share.planned = size

    def _spare_the_surge(self) -> None:
        """Where Machines can be moved, surge only by one, and only if nothing else advances."""
        new = self.new
        if new.planned <= new.replicas or not self.surge:
            return
        growth = max(new.planned - new.replicas - self.surge, 0)
        is_shrinking = any(s.planned < max(s.replicas, s.machines) for s in self.old)
        is_stalled = not is_shrinking and new.replicas == new.machines == new.available
        new.planned = new.replicas + (growth or int(is_stalled))

    def _break_deadlock(self) -> None:
        """At rest with an unavailable old Machine, risk one more removal."""
        if self.new.available < self.new.machines or not all(s.is_settled for s in self._all):
            return
        for share in self.old:
            if share.available < share.machines:
                share.planned -= 1
                return
