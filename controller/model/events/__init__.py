"""Decisions, outcomes and the life of the controller."""
