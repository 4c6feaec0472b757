"""A model of the core controllers of Cluster API."""
