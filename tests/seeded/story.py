"""A run as text, for whoever has to find out why its seed failed."""

from controller.model.event import Entry, Fact, Gone
from controller.model.events.lifecycle import PassPlanned, StillWatching
from controller.simulation.documents import changes, replacing
from controller.simulation.server.storage import Write

_KINDS = ("Cluster", "MachineDeployment", "MachineSet", "MachinePool", "Machine", "Node", "Pod")
_NOISE = ("resourceVersion", "generation", "managedFields")


def lines(result):
    for seconds, source, what in result.story:
        if text := _describe(what):
            yield f"{seconds:9.3f} {source}: {text}"


def _describe(what):
    if isinstance(what, Entry):
        is_routine = isinstance(what.event, Fact | Gone | PassPlanned | StillWatching)
        return "" if is_routine else f"#{what.seq} {what.event.describe()}"
    if not isinstance(what, Write):
        return str(what)
    if what.ref.resource.kind not in _KINDS:
        return ""
    if what.before is None or what.after is None:
        return f"{what.ref} {'appears' if what.after else 'is gone'}"
    before, after = _essence(what.before), _essence(what.after)
    changed = changes(before, replacing(before, after))
    return f"{what.verb} {what.ref} {changed}" if changed else ""


def _essence(document):
    metadata = {key: value for key, value in document["metadata"].items() if key not in _NOISE}
    return {**metadata, "spec": document["spec"]}
