"""Models of the parts of Kubernetes that the in-memory cluster has no real program for."""
