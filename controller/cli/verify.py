"""`capstan verify`: is this log intact, and did the controller keep its own rules?"""

from dataclasses import asdict

from controller.audit.states import SeqRange
from controller.audit.verify.verification import verify
from controller.cli.arguments import Arguments
from controller.cli.command import OUTPUT, WHICH_LOG, Command
from controller.cli.printer import Printer, print_json, progress_line
from controller.cli.reading import opened_log
from controller.model.prose import counted
from controller.runtime.build import build

COMMAND = Command(
    "verify",
    "[FLAGS]",
    "Checks the hash chains, that each checkpoint equals the fold of the events before it, and "
    "the invariants that a log can show. Names the first bad event and exits 1.",
    (OUTPUT, *WHICH_LOG),
    ("--store=incident.db",),
)


@COMMAND.entry_point
def main(arguments: Arguments) -> int:
    with opened_log(arguments) as log:
        both_readings = SeqRange(0, 2 * log.head.seq)
        with progress_line("Verifying", both_readings) as progress:
            result = verify(log, build=build(), progress=progress)
    problem, printer = result.problem, Printer()
    if arguments.wants_json:
        print_json({"sound": problem is None, **asdict(result)})
    elif problem:
        printer.say(f"The log fails the {problem.check} check: {problem.message.rstrip('.')}.")
        if problem.seq and problem.check not in ("chain", "format", "checkpoint"):
            printer.say(f"'capstan history {problem.seq}' shows the event.")
    else:
        some = "" if result.folded == result.events else f" in the last {result.folded:,}"
        printer.say(
            f"The log is sound: the chains of {result.events:,} events are intact, the invariants "
            f"hold{some}, and the fold matches {counted(result.checkpoints, 'checkpoint')}."
        )
    return 1 if problem else 0
