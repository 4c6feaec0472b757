"""Which Machines go, and when."""
