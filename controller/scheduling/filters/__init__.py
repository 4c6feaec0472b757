"""kube-scheduler's default filters, one to a module. Each is prepared once for a pod."""
