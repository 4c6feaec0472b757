"""The largest things a log holds. Writers refuse more, so readers can refuse more too."""

MAX_BODY_BYTES = 16 * 2**20
MAX_CHECKPOINT_BYTES = 256 * 2**20
MAX_SUBJECTS = 200_000
MAX_SUBJECT_BYTES = 16 * 2**20
"""All the subjects of one event together."""
MAX_NAME_BYTES = 1024
"""A subject, an event type or a trace id."""
MAX_SEQ = 2**62
