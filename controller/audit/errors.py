"""What a log cannot answer."""


class AuditError(Exception):
    """The message is one line for the user, with the remedy."""


class UnknownSubject(AuditError):
    """Nothing in the log has that name."""
