"""What one source has seen and not yet handed over: the latest facts of each object."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from controller.model.event import Fact
from controller.model.facts.pods import Shape
from controller.observing.view_diff import ViewDiff
from controller.state.view import View

Facts = tuple[Fact, ...]
"""All that one object gives. Empty when it no longer exists."""


@dataclass(frozen=True, slots=True)
class Home:
    """Where a source's objects are in the view: the key is the prefix plus `[namespace/]name`."""

    fact: type[Fact]
    prefix: str = ""


class Inbox:
    def __init__(self, homes: Sequence[Home], namespace: str | None) -> None:
        self._homes = homes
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
            home.fact is kind and key.startswith(home.prefix + self._scope) for home in self._homes
        )

    def put(self, name: str, facts: Facts, now: float) -> None:
        earlier = self._waiting.get(name)
        self._waiting[name] = (earlier[0] if earlier else now, facts)
        if self._listing is not None:
            self._listing.add(name)

    def start_list(self) -> None:
        self._listing = set()

    def finish_list(self) -> None:
        self._listed, self._listing = self._listing or set(), None
        for name in [name for name in self._waiting if name not in self._listed]:
            del self._waiting[name]

    def drain(self, batch: ViewDiff, now: float) -> None:
        # First, since an object that was created after the list would look as if it were missing
        # from it once it had moved on to the view.
        if self._listed is not None:
            for name in self._names_in(batch.view):
                if name not in self._listed:
                    self._waiting.setdefault(name, (now, ()))
            self._listed = None
        while self._waiting and not batch.full:
            name, (_, facts) = self._waiting.popitem(last=False)
            self._hand_over(name, facts, batch)

    def _names_in(self, view: View) -> Iterator[str]:
        for home in self._homes:
            start = home.prefix + self._scope
            for key in view.all(home.fact):
                if key.startswith(start):
                    yield key.removeprefix(home.prefix)

    def _hand_over(self, name: str, facts: Facts, batch: ViewDiff) -> None:
        by_kind = {type(fact): fact for fact in facts}
        if isinstance(shape := by_kind.get(Shape), Shape):
            batch.need(shape)
        for home in self._homes:
            if fact := by_kind.get(home.fact):
                batch.put(fact)
            else:
                batch.remove(home.fact.__name__, home.prefix + name)


class ChoosingInbox(Inbox):
    """Of namesakes it hands over one: that of the preferred namespace, or else the first."""

    def __init__(self, homes: Sequence[Home], preferred_namespace: str) -> None:
        super().__init__(homes, None)
        self._preferred = f"{preferred_namespace}/"
        self._candidates: dict[str, Facts] = {}

    def put(self, name: str, facts: Facts, now: float) -> None:
        before = self._choice()
        self._candidates[name] = facts
        if not facts:
            del self._candidates[name]
        # The new one first, so that no batch ends with neither.
        for each in dict.fromkeys(filter(None, (after := self._choice(), before))):
            super().put(each, self._candidates[each] if each == after else (), now)

    def start_list(self) -> None:
        super().start_list()
        self._candidates = {}

    def _choice(self) -> str:
        return min(
            self._candidates, key=lambda key: (not key.startswith(self._preferred), key), default=""
        )
