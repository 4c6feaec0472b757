"""The one error that a decoder raises."""


class Malformed(ValueError):
    """An object cannot be turned into its fact. The message names field, value and remedy."""
