"""Numbered SQL that brings a log in PostgreSQL up to the current format."""
