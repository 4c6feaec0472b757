"""How `capstan history` shows what was already open, and rollouts."""

from controller.audit.background import Background
from controller.audit.documents import Document, entry_document, time_document
from controller.cli.screen import Screen


def print_open(screen: Screen, background: Background, of: str = "") -> None:
    if background.open:
        screen.say(f"Still open at --since{of}:")
        screen.events(background.open)
        print()


def print_rollouts(screen: Screen, background: Background, of: str = "") -> None:
    if background.rollouts:
        screen.section(f"Rollouts{of}:", (each.describe() for each in background.rollouts))


def background_document(background: Background) -> dict[str, list[Document]]:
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
