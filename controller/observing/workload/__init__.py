"""Objects of the workload cluster, from JSON to facts."""
