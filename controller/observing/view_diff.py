"""The events that bring a view up to date, gathered without touching it."""

from collections import Counter

from controller.model.event import Event, Fact, Gone
from controller.model.facts.pods import Pod, Shape
from controller.state.view import View

# A Shape, its Pod, and a Gone each for the pod's earlier Shape and its Unreadable.
_MOST_EVENTS_PER_OBJECT = 4


class ViewDiff:
    """Each fact is compared with the view alone, so it may be offered only once."""

    def __init__(self, view: View, limit: int) -> None:
        self.view = view
        self._limit = limit
        self._events: list[Event] = []
        self._new_shapes: set[str] = set()
        self._pods_gained = Counter[str]()
        self._unused_shapes: dict[str, None] = {}

    @property
    def full(self) -> bool:
        """An empty diff takes one object whatever the limit, since its events go together."""
        size = len(self._events) + len(self._unused_shapes)
        return size > 0 and size + _MOST_EVENTS_PER_OBJECT > self._limit

    def put(self, fact: Fact) -> None:
        previous = self.view.find(type(fact).__name__, fact.key)
        if fact == previous:
            return
        self._events.append(fact)
        if isinstance(fact, Pod):
            self._pods_gained[fact.shape] += 1
            self._unused_shapes.pop(fact.shape, None)
        if isinstance(previous, Pod):
            self._release(previous.shape)

    def add_shape(self, shape: Shape) -> None:
        if shape.key not in self.view.shapes and shape.key not in self._new_shapes:
            self._new_shapes.add(shape.key)
            self._events.append(shape)

    def remove(self, kind: str, key: str) -> None:
        previous = self.view.find(kind, key)
        if previous is not None:
            self._events.append(Gone(kind, key))
        if isinstance(previous, Pod):
            self._release(previous.shape)

    def events(self) -> list[Event]:
        return self._events + [Gone("Shape", key) for key in self._unused_shapes]

    def _release(self, shape: str) -> None:
        self._pods_gained[shape] -= 1
        if len(self.view.pods_by_shape[shape]) + self._pods_gained[shape] == 0:
            self._unused_shapes[shape] = None
