"""Reads the examples in docs/, so that tests can run them."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def steps(page):
    """Each command of the page, with the output that the page quotes for it."""
    for block in blocks(page, "console"):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, _, quoted = step.partition("\n")
            yield shlex.split(command), quoted


def check_quoted(quoted, printed):
    """Lines may be wrapped differently, and `…` stands for anything."""
    rest = " ".join(printed.split())
    for fragment in (" ".join(part.split()) for part in quoted.split("…")):
        assert fragment in rest
        rest = rest.partition(fragment)[2] if fragment else rest
