"""Where an invariant cannot hold to the instant, and by how many seconds it may miss.

docs/guarantees.md states each of these.
"""

RACE = 5
"""A write can be conditional only on the object that it changes. Another object that it depends
on is read just before, and may change in between. Time in which we are frozen does not count."""

UNNOTICED_LAG = 140
"""A watch can be up to 65 s behind and then silent for 65 s, before its silence gives it away.
What it delivered may wait 10 s more to be logged."""

NODE_WRITE = UNNOTICED_LAG + 120
"""Taints and evictions go by the view, and one that fails is tried again for up to two minutes."""

TRACE_LIFETIME = 20 * 60
"""The patience of all the steps of a removal together, counted while we run and reach the API."""

SETBACKS = 2
"""Not seconds: how often a replacement may go wrong before consolidation stops trying."""
