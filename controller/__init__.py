"""Capstan, a node autoscaler for Cluster API. docs/architecture.md describes the layers."""
