"""Which nodes may go, and which go next."""
