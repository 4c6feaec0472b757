"""Answers questions from a log. Nothing here can reach a cluster."""
