"""What one informer has seen and the view has not: the latest facts of each object."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from controller.model.event import Fact
from controller.model.facts.pods import Pod, Shape
from controller.observing.view_diff import ViewDiff
from controller.state.view import View

Facts = tuple[Fact, ...]
"""All that one object gives. Empty when it no longer exists."""


@dataclass(frozen=True, slots=True)
class KeySpace:
    """The keys of a kind's facts in the view: the prefix plus `[namespace/]name`."""

    fact: type[Fact]
    prefix: str = ""


class ChangeQueue:
    def __init__(self, key_spaces: Sequence[KeySpace], namespace: str | None) -> None:
        self._key_spaces = key_spaces
        self._scope = f"{namespace}/" if namespace else ""
        self._waiting: OrderedDict[str, tuple[float, Facts]] = OrderedDict()
        self._listing: set[str] | None = None
        self._listed: set[str] | None = None
        """The objects of a finished list, until the view has been compared with them."""

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def empty(self) -> bool:
        return not self._waiting and self._listed is None

    @property
    def oldest(self) -> float | None:
        """When the change that has waited longest arrived."""
        return next((arrived for arrived, _ in self._waiting.values()), None)

    def owns(self, kind: type[Fact], key: str) -> bool:
        return any(
            space.fact is kind and key.startswith(space.prefix + self._scope)
            for space in self._key_spaces
        )

    def put(self, name: str, facts: Facts, now: float) -> None:
        earlier = self._waiting.get(name)
        self._waiting[name] = (earlier[0] if earlier else now, facts)
        if self._listing is not None:
            self._listing.add(name)

    def clear(self) -> None:
        """A list must follow."""
        self._waiting.clear()
        self._listed = None

    def start_list(self) -> None:
        self._listing = set()

    def finish_list(self) -> None:
        self._listed, self._listing = self._listing or set(), None
        for name in [name for name in self._waiting if name not in self._listed]:
            del self._waiting[name]

    def rebase(self, old: View, new: View, now: float) -> None:
        """Queues what was drained into `old`, as far as `new` differs."""
        for space in self._key_spaces:
            ours, theirs = old.all(space.fact), new.all(space.fact)
            differing = [key for key, fact in ours.items() if theirs.get(key) != fact]
            for key in (*differing, *(key for key in theirs if key not in ours)):
                if key.startswith(space.prefix + self._scope):
                    name = key.removeprefix(space.prefix)
                    self._waiting.setdefault(name, (now, self._facts_in(old, name)))

    def _facts_in(self, view: View, name: str) -> Facts:
        found = (view.all(space.fact).get(space.prefix + name) for space in self._key_spaces)
        facts = tuple(filter(None, found))
        return (*facts, *(view.shapes[fact.shape] for fact in facts if isinstance(fact, Pod)))

    def drain(self, diff: ViewDiff, now: float) -> None:
        # Find the deleted objects first. Afterwards the view may have objects that were created
        # after the list, and they would look deleted too.
        if self._listed is not None:
            for name in self._names_in(diff.view):
                if name not in self._listed:
                    self._waiting.setdefault(name, (now, ()))
            self._listed = None
        while self._waiting and not diff.full:
            name, (_, facts) = self._waiting.popitem(last=False)
            self._compare(name, facts, diff)

    def _names_in(self, view: View) -> Iterator[str]:
        for space in self._key_spaces:
            start = space.prefix + self._scope
            for key in view.all(space.fact):
                if key.startswith(start):
                    yield key.removeprefix(space.prefix)

    def _compare(self, name: str, facts: Facts, diff: ViewDiff) -> None:
        by_kind = {type(fact): fact for fact in facts}
        if isinstance(shape := by_kind.get(Shape), Shape):
            diff.add_shape(shape)
        for space in self._key_spaces:
            if fact := by_kind.get(space.fact):
                diff.put(fact)
            else:
                diff.remove(space.fact.__name__, space.prefix + name)


class SingleObjectQueue(ChangeQueue):
    """Passes on one object of a name: that of the preferred namespace, or else the first."""

    def __init__(self, key_spaces: Sequence[KeySpace], preferred_namespace: str) -> None:
        super().__init__(key_spaces, None)
        self._preferred = f"{preferred_namespace}/"
        self._candidates: dict[str, Facts] = {}

    def put(self, name: str, facts: Facts, now: float) -> None:
        before = self._choice()
        self._candidates[name] = facts
        if not facts:
            del self._candidates[name]
        # The new one first, so that no diff ends with neither.
        for each in dict.fromkeys(filter(None, (after := self._choice(), before))):
            super().put(each, self._candidates[each] if each == after else (), now)

    def start_list(self) -> None:
        super().start_list()
        self._candidates = {}

    def _choice(self) -> str:
        return min(
            self._candidates, key=lambda key: (not key.startswith(self._preferred), key), default=""
        )
