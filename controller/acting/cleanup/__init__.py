"""Takes our taints, hooks and pauses off the cluster, with a decision or without one."""
