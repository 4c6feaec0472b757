"""From demand to raised replicas."""
