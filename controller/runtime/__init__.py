"""The loop and its wiring."""
