"""Checks that a log is intact, and that what it records was allowed."""
