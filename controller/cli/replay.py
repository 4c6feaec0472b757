"""`capstan replay`: decide again from a log and compare."""

import json
from functools import partial

from controller.audit.documents import Document, entry_document, event_document, time_document
from controller.audit.replay import WHAT_IS_WATCHED, Divergence, Replay, replay
from controller.audit.story import took
from controller.audit.subjects import Abbreviations
from controller.audit.what_if.comparison import Difference
from controller.cli.arguments import Arguments, Flag
from controller.cli.command import OUTPUT, WHICH_LOG, Command
from controller.cli.flags import amended, parse_flags
from controller.cli.printer import Printer, note, print_json, progress_line
from controller.cli.reading import SINCE, UNTIL, foldable_range, opened_log
from controller.model.codec import to_json
from controller.model.money import basis, figure
from controller.model.prose import counted, listed, moment
from controller.model.settings import Settings
from controller.model.settings.section import flag_name
from controller.runtime.build import build

MOST_MINOR_DIFFERENCES = 10
_METHOD = (
    "Each is judged against the state as recorded: what would have followed from a different "
    "decision is not simulated; --simulate shows that."
)

COMMAND = Command(
    "replay",
    "[FLAGS] [FLAGS OF run]",
    "Decides again from the log, and reports the first decision that comes out otherwise. With "
    "flags of 'capstan run', lists the decisions that would have differed. Exits 1 if any does.",
    (
        SINCE,
        UNTIL,
        Flag("all", "", "List every difference, not only the first of the lesser ones."),
        Flag(
            "simulate",
            "",
            "Rebuild the cluster in the simulator, and run it with and without the flags.",
        ),
        OUTPUT,
        *WHICH_LOG,
    ),
    ("--since=2h", "--scale-down-min-node-age=30m"),
    takes_run_flags=True,
)


@COMMAND.entry_point
def main(arguments: Arguments) -> int:
    parsed = parse_flags(arguments.others, {}, Settings())
    for remark in (*parsed.unsupported, *(f"{flag} has no effect." for flag in parsed.ignored)):
        note(remark)
    with opened_log(arguments) as log:
        if arguments.is_on("simulate"):
            # Imported late, because the simulator takes longer to load than most replays to run.
            from controller.cli.replay_simulated import simulate

            return simulate(arguments, log)
        span, printer = foldable_range(arguments, log), Printer(Abbreviations(log))
        with progress_line("Replaying", span) as progress:
            amend = partial(amended, args=arguments.others)
            result = replay(log, span, amend=amend, build=build(), progress=progress)
    if arguments.wants_json:
        print_json(_document(result))
    elif result.divergence:
        _print_divergence(printer, result.divergence)
    elif result.changed_settings or result.other_builds:
        _print_differences(printer, result, everything=arguments.is_on("all"))
    else:
        same = "The flags given change nothing. " if arguments.others else ""
        printer.say(f"{same}Replayed {_work(result)}: all came out as recorded.")
    return 0 if result.is_identical else 1


def _flag_value(value: object) -> str:
    if isinstance(value, list):
        return ",".join(value) or "none"
    return value if isinstance(value, str) else json.dumps(value)


def _work(result: Replay) -> str:
    passes = "1 pass" if result.passes == 1 else f"{result.passes} passes"
    return f"{counted(result.decisions, 'decision')} of {passes}"


def _print_divergence(printer: Printer, divergence: Divergence) -> None:
    old, new = divergence.recorded, divergence.replayed
    printer.say(f"The replay diverges at event #{divergence.seq}, {moment(divergence.time)}.")
    printer.say(old.describe() if old else "nothing more", "  recorded: ")
    printer.say(new.describe() if new else "nothing more", "  replayed: ")
    if old and new and type(old) is type(new):
        before, after = to_json(old), to_json(new)
        for name in (name for name in before if before[name] != after[name]):
            values = (json.dumps(each[name])[:200] for each in (before, after))
            printer.say("{} was {} and is now {}".format(name, *values), "  - ")
    printer.section(
        "Build, flags and state are the same, so this is a bug in Capstan or an altered log. "
        "Run 'capstan verify'; 'capstan export --redact' makes a log to send with a report."
    )


def _print_differences(printer: Printer, result: Replay, *, everything: bool) -> None:
    causes = [
        f"{flag_name(name)}={_flag_value(new)} (recorded: {_flag_value(old)})"
        for name, (old, new) in result.changed_settings.items()
    ]
    if result.other_builds:
        causes.append(f"build {build()} (recorded: {listed(result.other_builds)})")
    major = [each for each in result.differences if each.changes_capacity]
    minor = [each for each in result.differences if not each.changes_capacity]
    found = counted(len(result.differences), "decision") if result.differences else "no decision"
    for name in result.unjudged:
        way = "Try it in a dry run" if name in WHAT_IS_WATCHED else "Add --simulate to find out"
        printer.say(f"Deciding again cannot tell what {flag_name(name)} would have changed. {way}.")
    if "consolidate" in result.unjudged and (savings := result.savings) and savings.hourly:
        printer.say(
            f"At the end, Capstan estimated that consolidation could save {figure(savings.hourly)} "
            f"an hour{basis(savings.assumed)}, for {counted(savings.evictions, 'eviction')}."
        )
    if result.differences or not result.unjudged:
        printer.say(f"With {' and '.join(causes)}, {found} would have differed. {_METHOD}")
    shown = minor if everything else minor[:MOST_MINOR_DIFFERENCES]
    for title, differences in (("Scale-ups and removals:", major), ("Other decisions:", shown)):
        if differences:
            printer.section(title)
        for difference in differences:
            _print_difference(printer, difference)
    if len(shown) < len(minor):
        printer.section(f"--all shows the other {len(minor) - len(shown)}.")
    printer.section(f"Compared {_work(result)}, and {counted(result.probes, 'moment')} between.")


def _print_difference(printer: Printer, difference: Difference) -> None:
    recorded, replayed = difference.recorded, difference.replayed
    if recorded is None:
        how = "in addition"
    elif difference.is_sooner:
        how = f"{took(difference.time, recorded.time)} sooner than #{recorded.seq}"
    else:
        how = f"instead of #{recorded.seq}" if replayed else f"no #{recorded.seq}"
    printer.say(f"{moment(difference.time)}, {how}", "  ")
    if recorded and not difference.is_sooner:
        printer.say(recorded.event.describe(), "    recorded: ")
    if replayed:
        printer.say(replayed.describe(), "    would be: ")


def _document(result: Replay) -> Document:
    divergence = result.divergence
    return {
        "identical": result.is_identical,
        "unjudged": [*map(flag_name, result.unjudged)],
        "after": result.span.after,
        "through": result.span.through,
        "passes": result.passes,
        "decisions": result.decisions,
        "probes": result.probes,
        "build": build(),
        "other_builds": result.other_builds,
        "flags": {
            flag_name(name): {"recorded": old, "replayed": new}
            for name, (old, new) in result.changed_settings.items()
        },
        "divergence": divergence
        and {
            "seq": divergence.seq,
            "time": time_document(divergence.time),
            "recorded": divergence.recorded and event_document(divergence.recorded),
            "replayed": divergence.replayed and event_document(divergence.replayed),
        },
        "differences": [
            {
                "time": time_document(each.time),
                "changes_capacity": each.changes_capacity,
                "build": each.build,
                "recorded": each.recorded and entry_document(each.recorded),
                "replayed": each.replayed and event_document(each.replayed),
            }
            for each in result.differences
        ],
    }
