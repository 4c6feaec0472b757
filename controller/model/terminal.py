"""Text from a cluster, made fit to show."""


def inert(text: str) -> str:
    """One line that cannot steer a terminal or forge another line.

    Control characters, and with them escape sequences, bidi overrides and invisible characters,
    are spelt out as `\\x1b`.
    """
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return text
