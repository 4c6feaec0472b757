"""Cluster API objects to facts, in v1beta2 and v1beta1."""
