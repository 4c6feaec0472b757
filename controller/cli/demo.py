"""`capstan demo`: the real controller on a simulated cluster."""

import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from controller.cli.arguments import DEFAULT_STORE, Arguments, Flag
from controller.cli.command import OUTPUT, Command
from controller.cli.demo_narration import DemoNarration
from controller.cli.errors import CommandError, UsageError
from controller.cli.printer import print_json
from controller.model.prose import did_you_mean
from controller.model.terminal import inert
from controller.simulation.process import LOG_ID_PREFIX, delete_log
from controller.simulation.stories import templates
from controller.simulation.stories.catalog import STORIES, play
from controller.simulation.stories.demo import Story
from controller.simulation.virtual_time import run_in_virtual_time
from store.errors import StoreError
from store.locations import is_database
from store.reader import LogReader

COMMAND = Command(
    "demo",
    "[SCENARIO] [FLAGS]",
    "Runs the real controller on a simulated cluster, in virtual time, and leaves a log to "
    "explore. It needs no cluster and no network. It replaces a log of an earlier demo, and no "
    "other file.",
    (
        Flag("list", "", "List the scenarios."),
        Flag("store", "FILE", f"The log (default $CAPSTAN_STORE, or {DEFAULT_STORE})."),
        OUTPUT,
    ),
    ("", "--list", "late-gpu --store=gpu.db"),
    most_operands=1,
)


@COMMAND.entry_point
def main(arguments: Arguments) -> int:
    if arguments.is_on("list"):
        _list_stories(arguments.wants_json)
        return 0
    name = arguments.operands[0] if arguments.operands else "day"
    if is_database(arguments.store):
        raise UsageError("a demo leaves its log in a file, not a database. Use --store=demo.db.")
    story, store = _story(name), Path(arguments.store)
    _make_room(store)

    console = Console(quiet=arguments.wants_json, highlight=False, markup=False)
    console.on_broken_pipe = _reraise  # type: ignore[method-assign]
    console.print(_summary(story), soft_wrap=True)
    narration = DemoNarration(console, names_templates=story.__module__ == templates.__name__)
    run_in_virtual_time(play(story, store, narration.narrate, narration.listen))
    narration.end_chapter()

    flag = "" if str(store) == DEFAULT_STORE else f" --store={shlex.quote(str(store))}"
    questions = [f"why {subject}" for subject in narration.questions.values()]
    commands = ["history", *questions, "replay", "report -o incident.html"]
    suggestions = [f"{command}{flag}" for command in commands]
    console.print(f"\nThe whole story is in {inert(str(store))}. Try next:\n", soft_wrap=True)
    for suggestion in [*suggestions, "demo --list"]:
        console.print(f"  {_program()} {suggestion}", soft_wrap=True)
    if arguments.wants_json:
        print_json({"scenario": name, "store": str(store), "story": narration.lines})
    return 0


def _program() -> str:
    """`make demo` starts us by a path, in an environment that nobody has activated."""
    is_off_path = Path(sys.argv[0]).name == "capstan" and not shutil.which("capstan")
    return shlex.quote(sys.argv[0]) if is_off_path else "capstan"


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
        remedy = did_you_mean(name, STORIES, "'{}'") or "See 'capstan demo --list'."
        raise UsageError(f"there is no scenario {name!r}. {remedy}")
    return STORIES[name]


def _make_room(store: Path) -> None:
    if not store.exists():
        return
    is_ours = False
    with suppress(StoreError), LogReader(store) as log:
        is_ours = log.log_id.startswith(LOG_ID_PREFIX) and not log.origin
    if not is_ours:
        raise CommandError(f"{store} is not a demo's log, so it stays. Choose another --store.")
    delete_log(store)
