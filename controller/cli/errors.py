"""Expected failures, which `capstan` prints as one line."""


class CommandError(Exception):
    """The command could not do its job. Exit code 1."""


class UsageError(Exception):
    """The command line is wrong. Exit code 2."""
