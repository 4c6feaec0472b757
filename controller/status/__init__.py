"""The read model: how things stand, by the planner's own snapshot and rules. Pure."""
