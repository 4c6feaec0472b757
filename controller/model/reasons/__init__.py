"""Every reason that a decision can give."""
