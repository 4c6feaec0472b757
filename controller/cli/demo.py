"""`capstan demo`: the real controller on a simulated cluster."""

import difflib
import shlex
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from controller.cli.arguments import DEFAULT_STORE, OUTPUT, STORE, Command, Option
from controller.cli.errors import CommandError, UsageError
from controller.cli.screen import print_json
from controller.model.event import Entry
from controller.model.events import groups, promises, removal, scale_up
from controller.model.terminal import inert
from controller.simulation.autoscaler import LOG_ID_PREFIX, delete_log
from controller.simulation.stories.catalog import STORIES, play
from controller.simulation.stories.stage import Story
from controller.simulation.virtual_time import run_in_virtual_time
from store.reader import LogReader

COMMAND = Command(
    "demo",
    "[SCENARIO] [FLAGS]",
    "Runs the real controller on a simulated cluster, in virtual time, and leaves a log to "
    "explore. It needs no cluster and no network. It replaces a log of an earlier demo, and no "
    "other file.",
    (Option("list", "", "List the scenarios."), STORE, OUTPUT),
    ("", "--list", "late-gpu --store=gpu.db"),
    most_operands=1,
)

# The turning points of a story. `capstan history` has the rest.
HEADLINES: dict[type, str] = {
    scale_up.ScaleUpDecided: "green",
    scale_up.DuplicateSuppressed: "cyan",
    scale_up.ScaleUpDeclined: "yellow",
    groups.GroupAssessed: "yellow",
    promises.CapacityAdopted: "",
    promises.NodeArrived: "",
    promises.NodeDidNotHelp: "yellow",
    promises.PromiseBroken: "red",
    removal.RemovalDecided: "magenta",
    removal.DeletionStuck: "red",
    removal.MachineRemoved: "",
}


class Telling:
    """Prints the story as it unfolds, and keeps it for `-o json`."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self.lines: list[dict[str, object]] = []
        self.questions: dict[str, str] = {}
        """By kind, the last subject worth asking `why` about."""

    def narrate(self, time: datetime, text: str) -> None:
        self._console.print()
        self._print(time, None, text, "bold")

    def listen(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            event = entry.event
            if (style := HEADLINES.get(type(event))) is None:
                continue
            text = event.describe()
            if isinstance(event, scale_up.ScaleUpDecided) and event.template_source:
                text += f". Its template is {event.template_source.explain()}"
            self._print(entry.time, entry.seq, text, style)
            if isinstance(event, scale_up.ScaleUpDecided | removal.RemovalDecided):
                about = "pod/" if isinstance(event, scale_up.ScaleUpDecided) else "node/"
                for subject in event.subjects():
                    if subject.startswith(about):
                        self.questions[about] = subject

    def _print(self, time: datetime, seq: int | None, text: str, style: str) -> None:
        self.lines.append({"time": time.isoformat(), "seq": seq, "text": text})
        brief = text.replace("MachineDeployment/default/", "").replace("default/", "")
        row = Table.grid(padding=(0, 1))
        row.add_column(style="dim", no_wrap=True)
        row.add_column(overflow="fold")
        label = f"{time:%H:%M:%S}" + (f" {f'#{seq}':>5}" if seq else "")
        row.add_row(label, Text(inert(brief), style))
        self._console.print(row)


def main(args: list[str]) -> int:
    if (arguments := COMMAND.parse(args)) is None:
        return 0
    as_json = arguments.value("output") == "json"
    if arguments.is_on("list"):
        _list_stories(as_json)
        return 0
    name = arguments.operands[0] if arguments.operands else "day"
    story, store = _story(name), Path(arguments.store)
    _make_room(store)

    console = Console(quiet=as_json, highlight=False, markup=False)
    console.on_broken_pipe = _reraise  # type: ignore[method-assign]
    console.print(_summary(story))
    telling = Telling(console)
    run_in_virtual_time(play(story, store, telling.narrate, telling.listen))

    flag = "" if str(store) == DEFAULT_STORE else f" --store={shlex.quote(str(store))}"
    commands = ["history", *(f"why {subject}" for subject in telling.questions.values()), "replay"]
    suggestions = [f"capstan {command}{flag}" for command in commands]
    console.print(f"\nThe whole story is in {store}. Try next:\n")
    for suggestion in [*suggestions, "capstan demo --list"]:
        console.print(f"  {suggestion}", soft_wrap=True)
    if as_json:
        print_json({"scenario": name, "store": str(store), "story": telling.lines})
    return 0


def _reraise() -> None:
    """Rich would exit with status 1, and a closed pipe is no error."""
    raise BrokenPipeError


def _summary(story: Story) -> str:
    return (story.__doc__ or "").partition("\n")[0]


def _list_stories(as_json: bool) -> None:
    summaries = {name: _summary(story) for name, story in STORIES.items()}
    if as_json:
        print_json({"scenarios": summaries})
    else:
        print("\n".join(f"{name:<21}{summary}" for name, summary in summaries.items()))


def _story(name: str) -> Story:
    if name not in STORIES:
        nearest = difflib.get_close_matches(name, STORIES, n=1)
        remedy = f"Did you mean '{nearest[0]}'?" if nearest else "See 'capstan demo --list'."
        raise UsageError(f"there is no scenario {name!r}. {remedy}")
    return STORIES[name]


def _make_room(store: Path) -> None:
    if not store.exists():
        return
    with LogReader(store) as log:
        if not log.log_id.startswith(LOG_ID_PREFIX) or log.origin:
            raise CommandError(f"{store} is not a demo's log, so it stays. Choose another --store.")
    delete_log(store)
