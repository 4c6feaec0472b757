"""Decides. Pure: the same state, settings and time give the same decisions."""
