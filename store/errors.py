"""What can go wrong with a log. Every message is one line that names the log and the remedy."""


class StoreError(Exception):
    """The log cannot be read or written."""


class LogMissingError(StoreError):
    """There is no such log."""


class NotALogError(StoreError):
    """The file is empty, or something other than a Capstan log."""


class LogDamagedError(StoreError):
    """The file was a log, but is truncated, corrupt or altered."""


class NewerLogError(StoreError):
    """The log is in a format that only a later release knows."""


class LogLockedError(StoreError):
    """Another process is writing the log."""


class LogDeposedError(StoreError):
    """The log has gone on without this writer, which can never write again. Open a new one."""


class LogUnavailableError(StoreError):
    """The database is away, or does not answer. The same call can be tried again."""


class LogFullError(StoreError):
    """The disk is full. Nothing was written, and the same call can be tried again."""


class RecordError(StoreError):
    """The caller gave a record or checkpoint that the log cannot take. Nothing was written."""


class DamageError(Exception):
    """Raised inside the store, where the path is not known. Callers see `LogDamagedError`."""

    def __init__(self, finding: str, seq: int | None = None) -> None:
        super().__init__(finding)
        self.seq = seq
