"""The fold of the log: the cluster as last seen, and the ledger. Pure."""
