"""How `capstan history` shows what was already open, and rollouts."""

from controller.audit.history_context import HistoryContext
from controller.audit.documents import Document, entry_document, time_document
from controller.cli.printer import Printer


def print_open(printer: Printer, background: HistoryContext, of: str = "") -> None:
    if background.open:
        printer.say(f"Still open at --since{of}:")
        printer.events(background.open)
        print()


def print_rollouts(printer: Printer, background: HistoryContext, of: str = "") -> None:
    if background.rollouts:
        printer.section(f"Rollouts{of}:", (each.describe() for each in background.rollouts))


def background_document(background: HistoryContext) -> dict[str, list[Document]]:
    return {
        "open": [*map(entry_document, background.open)],
        "rollouts": [
            {
                "group": each.group,
                "began": time_document(each.began),
                "ended": time_document(each.ended),
                "replaced": each.replaced,
            }
            for each in background.rollouts
        ],
    }
