"""How a MachineDeployment divides its replicas among its sets.

Only counts enter here. Which Machine is marked, idle or being deleted is unknown at this level,
and that is why a decrement can cost a Machine of the wrong set.
"""

from dataclasses import dataclass, field


@dataclass(slots=True)
class SetSize:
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
class RolloutPlan:
    """The methods fill in `planned`. Old sets come oldest first."""

    replicas: int
    surge: int
    unavailable: int
    new: SetSize
    old: list[SetSize]

    def roll(self) -> None:
        self._fill_new_set(self.replicas + self.surge)
        self._empty_old_sets()
        self._break_deadlock()

    def replace_on_delete(self) -> None:
        self._fill_new_set(self.replicas)
        for size in self.old:
            size.planned = min(size.replicas, size.machines)
        for size in self.old:
            excess = sum(each.planned for each in self._all) - self.replicas
            size.planned -= min(max(excess, 0), size.planned)

    def scale_only(self, *, rolling: bool) -> None:
        """What `spec.paused` leaves: sizes follow replicas, but no Machine is replaced."""
        active = [size for size in self._all if size.replicas] or [self.new]
        if len(active) == 1:
            active[0].planned = self.replicas
        elif self.new.replicas == self.new.available == self.replicas:
            for size in self.old:
                size.planned = 0
        elif rolling:
            wanted = self.replicas + self.surge if self.replicas else 0
            present = sum(size.replicas for size in active)
            for size in active:
                size.planned = round(size.replicas * wanted / present)
            largest = max(active, key=lambda size: size.replicas)
            remainder = wanted - sum(size.planned for size in active)
            largest.planned = max(largest.planned + remainder, 0)

    @property
    def _all(self) -> list[SetSize]:
        return [*self.old, self.new]

    def _fill_new_set(self, ceiling: int) -> None:
        # A Machine that is still draining keeps its slot.
        free = ceiling - sum(max(size.replicas, size.machines) for size in self._all)
        self.new.planned = min(self.new.replicas + max(free, 0), self.replicas)

    def _empty_old_sets(self) -> None:
        floor = max(self.replicas - self.unavailable, 0)
        leaving = sum(max(s.machines - min(s.replicas, s.planned), 0) for s in self._all)
        arriving = max(self.new.replicas - self.new.available, 0)
        slots = sum(size.replicas for size in self._all) - leaving - arriving - floor
        spare = sum(size.available for size in self._all) - floor
        # Slots without an available Machine are given up before any others.
        steps = [(size, size.available) for size in self.old] + [(s, 0) for s in self.old]
        for size, keep in steps:
            target = max(size.planned - slots, keep)
            if target >= size.planned:
                continue
            if size.available:
                # The set picks its own victims, so any of them may be an available one.
                target = min(max(target, size.machines - max(spare, 0)), size.planned)
                spare -= min(max(size.machines - target, 0), size.available)
            slots -= size.planned - target
            size.planned = target

    def _break_deadlock(self) -> None:
        """At rest with an unavailable old Machine, risk one more removal."""
        if self.new.available < self.new.machines or not all(s.is_settled for s in self._all):
            return
        for size in self.old:
            if size.available < size.machines:
                size.planned -= 1
                return
