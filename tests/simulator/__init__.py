"""What tests add to `controller.simulation`: faults, v1beta1, provider dialects, builders."""
