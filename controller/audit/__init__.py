"""History, why, replay, export and verify. They read a log, never a cluster."""
