"""`capstan export`: a time window as a small log of its own."""

import sys
from pathlib import Path

from controller.audit.export import excerpt
from controller.cli.arguments import SOURCE, Command, Option
from controller.cli.errors import UsageError
from controller.cli.reading import SINCE, UNTIL, foldable_span, opened_log
from controller.cli.screen import note, progress_line
from store.export import export_bytes, write_export

COMMAND = Command(
    "export",
    "[-o FILE] [FLAGS]",
    "Writes a time window as a log that every command can read, replay and verify.",
    (
        Option("output", "FILE", "A new file. The default, -, is standard output.", short="o"),
        SINCE,
        UNTIL,
        Option("redact", "", "Replace names, labels and messages. The result still replays."),
        *SOURCE,
    ),
    ("--since=2h -o incident.db", "--since=14:00 --until=14:30 --redact > incident.db"),
)


def main(args: list[str]) -> int:
    if (arguments := COMMAND.parse(args)) is None:
        return 0
    target = arguments.value("output", "-")
    if target in ("json", "jsonl", "text"):
        raise UsageError(f"an export is a log, not {target}. Name a file, as in -o incident.db.")
    if target == "-" and sys.stdout.isatty():
        raise UsageError(
            "a log is binary and this is a terminal. Use -o FILE, or redirect the output "
            "(with kubectl exec, leave out -t)."
        )
    with opened_log(arguments) as log:
        span = foldable_span(arguments, log)
        with progress_line("Exporting", span) as progress:
            cut = excerpt(log, span, redact=arguments.is_on("redact"), progress=progress)
            if target == "-":
                sys.stdout.buffer.write(
                    export_bytes(cut.records, cut.checkpoints, origin=log.log_id)
                )
            else:
                write_export(Path(target), cut.records, cut.checkpoints, origin=log.log_id)
    if cut.redactor and (seq := cut.redactor.first_unreplayable):
        note(f"The export does not replay from event #{seq}. Check whether the original does.")
    if target != "-":
        size = Path(target).stat().st_size
        note(f"Wrote events {span.after + 1} to {span.through} to {target} ({size // 1024:,} KiB).")
    return 0
