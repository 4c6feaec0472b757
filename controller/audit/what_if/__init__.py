"""What other flags would have decided, each time from the state as it was recorded."""
