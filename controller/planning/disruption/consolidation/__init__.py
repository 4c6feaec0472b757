"""Finds nodes that are worth replacing, and the nodes to launch for them."""
