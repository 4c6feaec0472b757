"""The parts of Cluster API that neither the demo nor a recorded log brings into play."""
