"""For the commands that measure time, and so need the window as well as its events."""

from controller.audit.states import Span
from controller.audit.window import Asked
from controller.cli.arguments import Arguments
from controller.cli.reading import foldable_span, window_of
from store.reader import LogReader


def window_and_span(arguments: Arguments, log: LogReader) -> tuple[Asked, Span]:
    asked = window_of(arguments, log)
    # Spelt out in full, so that what had to be assumed about them is said only once.
    flags = zip(("since", "until"), asked, strict=True)
    exact = {flag: [time.isoformat(timespec="microseconds")] for flag, time in flags if time}
    return asked, foldable_span(Arguments(exact), log)
