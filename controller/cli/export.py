"""`capstan export`: a time window as a small log of its own."""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from controller.audit.export import excerpt
from controller.cli.arguments import Arguments, Flag
from controller.cli.command import WHICH_LOG, Command
from controller.cli.errors import CommandError, UsageError
from controller.cli.output import replace_file, send
from controller.cli.printer import note, progress_line
from controller.cli.reading import SINCE, UNTIL, foldable_range, opened_log
from store.export import write_export

COMMAND = Command(
    "export",
    "[-o FILE] [FLAGS]",
    "Writes a time window as a log that every command can read, replay and verify.",
    (
        Flag("output", "FILE", "A new file. The default, -, is standard output.", alias="o"),
        SINCE,
        UNTIL,
        Flag("redact", "", "Replace names, labels, messages and prices. The result still replays."),
        Flag("redact-key", "FILE", "With --redact, a new file for the original of each alias."),
        *WHICH_LOG,
    ),
    ("--since=2h -o incident.db", "--since=14:00 --until=14:30 --redact > incident.db"),
)


@COMMAND.entry_point
def main(arguments: Arguments) -> int:
    target = arguments.value("output", "-")
    if target in ("json", "jsonl", "text"):
        raise UsageError(f"an export is a log, not {target}. Name a file, as in -o incident.db.")
    if target == "-" and sys.stdout.isatty():
        raise UsageError(
            "a log is binary and this is a terminal. Use -o FILE, or redirect the output "
            "(with kubectl exec, leave out -t)."
        )
    key = arguments.value("redact-key")
    if key and not arguments.is_on("redact"):
        raise UsageError("--redact-key is the key to a redacted export. Add --redact.")
    if key and (os.path.lexists(key) or Path(key).resolve() == Path(target).resolve()):
        raise CommandError(f"{key} is taken. Choose another --redact-key.")
    with opened_log(arguments) as log:
        span = foldable_range(arguments, log)
        with progress_line("Exporting", span) as progress:
            cut = excerpt(log, span, redact=arguments.is_on("redact"), progress=progress)
            write = partial(
                write_export,
                records=cut.records,
                checkpoints=cut.checkpoints,
                origin=log.log_id,
                damaged_from=cut.damage.seq if cut.damage else None,
            )
            if target == "-":
                _send_through_a_file(write)
            else:
                write(Path(target))
    if cut.redactor and key:
        replace_file(Path(key), [json.dumps(cut.redactor.aliases.key(), indent=2).encode()], 0o600)
    if cut.redactor and (seq := cut.redactor.first_unreplayable):
        note(f"The export does not replay from event #{seq}. Check whether the original does.")
    if target != "-":
        size = Path(target).stat().st_size
        note(f"Wrote events {span.after + 1} to {span.through} to {target} ({size // 1024:,} KiB).")
    if cut.damage:
        raise CommandError(
            f"{log.name} is damaged: {cut.damage.message}. The export was written, and fails "
            "'capstan verify' too. For a sound one, restore the log or choose another time."
        )
    return 0


def _send_through_a_file(write: Callable[[Path], None]) -> None:
    """A database is not written from front to back, so it cannot go straight to a pipe."""
    try:
        with TemporaryDirectory(prefix="capstan-") as folder:
            write(draft := Path(folder, "export"))
            file = draft.open("rb")
    except OSError as error:
        raise CommandError(
            f"cannot make a temporary file: {error.strerror}. Set TMPDIR, or use -o FILE."
        ) from None
    # The file has no name by now, so nothing stays behind if we are killed.
    with file:
        send(iter(partial(file.read, 2**20), b""))
