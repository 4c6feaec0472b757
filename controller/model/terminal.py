"""Text from a cluster, made fit to show."""


def inert(text: str, *, markup: bool = False) -> str:
    """One line that cannot steer a terminal or forge another line.

    Control characters, and with them escape sequences, bidi overrides and invisible characters,
    are spelt out as `\\x1b`. Set `markup` if rich is going to look for `[tags]` in the result.
    """
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    if markup:
        # Imported late, because every command passes through here and few of them use rich.
        from rich.markup import escape

        return escape(text)
    return text
