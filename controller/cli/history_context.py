"""What `capstan history` shows around its list of events."""

from controller.audit.documents import Document, entry_document, time_document
from controller.audit.history_context import HistoryContext
from controller.cli.printer import Printer, note


def note_limit(limit: int) -> None:
    note(f"Showing the last {limit} events. For more, use --limit=N, or 0 for all.")


def print_open(printer: Printer, context: HistoryContext, of: str = "") -> None:
    if context.open:
        printer.say(f"Still open at --since{of}:")
        printer.events(context.open)
        print()


def print_rollouts(printer: Printer, context: HistoryContext, of: str = "") -> None:
    if context.rollouts:
        printer.section(f"Rollouts{of}:", (each.describe() for each in context.rollouts))


def context_document(context: HistoryContext) -> dict[str, list[Document]]:
    return {
        "open": [*map(entry_document, context.open)],
        "rollouts": [
            {
                "group": each.group,
                "began": time_document(each.began),
                "ended": time_document(each.ended),
                "replaced": each.replaced,
            }
            for each in context.rollouts
        ],
    }
