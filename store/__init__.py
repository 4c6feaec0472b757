"""The append-only log. It knows nothing of Kubernetes."""
