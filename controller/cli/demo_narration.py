"""Prints a demo's story: what the world did, and the turning points of what Capstan did."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from rich.console import Console
from rich.text import Text

from controller.audit.documents import Document, time_document
from controller.cli.printer import WIDEST_TEXT, wrapped
from controller.model.event import Entry, Event
from controller.model.events import groups, promises, removal, replacement, scale_up
from controller.model.terminal import inert
from controller.status.lives import SIMULTANEOUS

# `capstan history` has the rest.
_STYLES: dict[type, str] = {
    scale_up.ScaleUpDecided: "green",
    scale_up.DuplicateSuppressed: "cyan",
    scale_up.ScaleUpDeclined: "yellow",
    groups.GroupAssessed: "yellow",
    promises.CapacityAdopted: "",
    promises.NodeArrived: "",
    promises.NodeDidNotHelp: "yellow",
    promises.PromiseBroken: "red",
    replacement.ReplacementDecided: "blue",
    replacement.ReplacementUndone: "red",
    removal.RemovalDecided: "magenta",
    removal.DeletionStuck: "red",
    removal.MachineRemoved: "",
}
_ONCE_FOR_EACH_NODE = (
    promises.CapacityAdopted,
    promises.NodeArrived,
    removal.DeletionStuck,
    removal.MachineRemoved,
)


@dataclass(slots=True)
class DemoNarration:
    """A chapter is one narrated sentence and the events after it, printed when it ends."""

    console: Console
    names_templates: bool
    lines: list[Document] = field(default_factory=list)
    """For `-o json`, which lists every event on its own."""
    questions: dict[str, str] = field(default_factory=dict)
    """By kind, the last subject worth asking `why` about."""
    _chapter: dict[object, list[Entry]] = field(default_factory=dict)
    """Events that are alike share a key, and are printed as one line."""
    _latest: dict[type, datetime] = field(default_factory=dict)
    _replacements: dict[str, int] = field(default_factory=dict)
    """By their motives, which their scale-ups and removals need not repeat."""

    def narrate(self, time: datetime, text: str) -> None:
        self.end_chapter()
        self.lines.append({"time": time_document(time), "seq": None, "text": text})
        self.console.print()
        self._print(f"{time:%H:%M:%S} ", text, "bold")

    def listen(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            event = entry.event
            if not self._is_worth_showing(entry):
                continue
            self._latest[type(event)] = entry.time
            if isinstance(event, replacement.ReplacementDecided):
                self._replacements[event.motive.explain()] = entry.seq
            time, text = time_document(entry.time), self._wording(event)
            self.lines.append({"time": time, "seq": entry.seq, "text": text})
            is_alike = isinstance(event, _ONCE_FOR_EACH_NODE)
            key = (type(event), event.subjects()[0]) if is_alike else entry.seq
            self._chapter.setdefault(key, []).append(entry)
            if isinstance(event, scale_up.ScaleUpDecided) and event.pods:
                self.questions["pod"] = f"pod/{event.pods[0].key}"
            elif isinstance(event, removal.MachineRemoved) and event.node:
                self.questions["node"] = f"node/{event.node}"

    def end_chapter(self) -> None:
        for entry, *alike in self._chapter.values():
            more = f" (and {len(alike)} more)" if alike else ""
            label = f"{entry.time:%H:%M:%S} {f'#{entry.seq}':>5} "
            self._print(label, self._wording(entry.event) + more, _STYLES[type(entry.event)])
        self._chapter.clear()

    def _is_worth_showing(self, entry: Entry) -> bool:
        """False for an event that merely repeats a decision of the same moment."""
        match entry.event:
            case scale_up.DuplicateSuppressed():
                return not self._comes_with(scale_up.ScaleUpDecided, entry)
            case groups.GroupAssessed(blocker=blocker, warnings=warnings):
                is_echo = self._comes_with(promises.PromiseBroken, entry)
                return bool(blocker or warnings) and not is_echo
        return type(entry.event) in _STYLES

    def _comes_with(self, kind: type, entry: Entry) -> bool:
        return kind in self._latest and entry.time - self._latest[kind] <= SIMULTANEOUS

    def _wording(self, event: Event) -> str:
        source = event.template_source if isinstance(event, scale_up.ScaleUpDecided) else None
        if source and self.names_templates:
            return f"{event.describe()}. Its template is {source.explain()}"
        text = event.describe()
        if not isinstance(event, replacement.ReplacementDecided):
            for motive, seq in self._replacements.items():
                text = text.replace(motive, f"for #{seq}")
        return text

    def _print(self, label: str, text: str, style: str) -> None:
        brief = inert(text.replace("MachineDeployment/default/", "").replace("default/", ""))
        for part in wrapped(brief, min(self.console.width, WIDEST_TEXT) - len(label)):
            self.console.print(Text.assemble((label, "dim"), (part, style)), soft_wrap=True)
            label = " " * len(label)
