"""Tells users what the controller does: Kubernetes Events, the status ConfigMap, console lines."""
