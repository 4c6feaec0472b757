"""From pending pods to raised replicas."""
