"""Answers "why" about one object, from indexed queries alone."""
