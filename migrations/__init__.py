"""Numbered SQL that brings a log up to the current format."""
