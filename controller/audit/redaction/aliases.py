"""Stand-ins for names that compare as the names did, because the planner breaks ties by name.

A name is cut at `-`, `.` and `/`, which sort before every other character of a name. Each word
becomes its rank among all words, in a fixed width, so `shop/web-a` becomes `n3/n4-1`. Anything
that is not a name, such as a message or a provider ID, is replaced whole, but for well-known error
codes.
"""

import re
from collections import Counter
from collections.abc import Collection

from controller.audit.redaction.error_codes import codes_in
from controller.audit.redaction.vocabulary import is_known, is_known_segment
from controller.model.names import SYSTEM_NAMESPACE

_NAME = re.compile(r"[A-Za-z0-9._/-]+")
_WORD = re.compile(r"[^./-]+")
_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")


class Aliases:
    def __init__(self, texts: Collection[str]) -> None:
        unknown = sorted(text for text in texts if not is_known(text))
        names = [text for text in unknown if _NAME.fullmatch(text)]
        self._ranks = _ranks({word for name in names for word in _WORD.findall(name)})
        # Provider IDs are compared without regard to case.
        folded = {text: text.casefold() for text in set(unknown).difference(names)}
        ranks = _ranks({*folded.values()})
        self._aliases = {
            text: " ".join((f"text-{ranks[key]}", *codes_in(text))) for text, key in folded.items()
        }
        self._aliases |= {name: self._rename(name) for name in names}
        if "Gt" in texts or "Lt" in texts:
            self._aliases |= _renumber([text for text in unknown if _INTEGER.fullmatch(text)])

    def of(self, text: str) -> str:
        return text if is_known(text) else self._aliases[text]

    def key(self) -> dict[str, str]:
        """The original of each alias."""
        return {alias: text for text, alias in sorted(self._aliases.items())}

    def _rename(self, name: str) -> str:
        segments = name.split("/")
        return "/".join(
            segment if is_known_segment(segments, index) else self._rename_segment(segment)
            for index, segment in enumerate(segments)
        )

    def _rename_segment(self, segment: str) -> str:
        # The letter keeps a namespace on its side of the one namespace that keeps its name.
        letter = "a" if segment < SYSTEM_NAMESPACE else "n"
        return letter + _WORD.sub(lambda word: self._ranks[word[0]], segment)


def _ranks(words: Collection[str]) -> dict[str, str]:
    width = len(str(len(words)))
    return {word: f"{rank:0{width}}" for rank, word in enumerate(sorted(words), 1)}


def _renumber(numbers: list[str]) -> dict[str, str]:
    """Selectors with Gt and Lt read labels as integers. `7` and `07` stay equal and distinct."""
    ranks = {value: rank for rank, value in enumerate(sorted({*map(int, numbers)}), 1)}
    spellings: Counter[int] = Counter()
    aliases = {}
    for text in numbers:
        # Tolerations compare only the plain spelling, so that one stays plain and no other does.
        spellings[int(text)] += (is_odd := text != str(int(text)))
        aliases[text] = "0" * spellings[int(text)] * is_odd + str(ranks[int(text)])
    return aliases
