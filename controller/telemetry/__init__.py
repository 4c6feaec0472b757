"""Traces, metrics and process logging."""
