"""Models of the parts of Kubernetes that the embedded cluster has no real program for."""
