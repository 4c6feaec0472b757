"""Takes what a cluster said out of a log, and leaves what the planner needs."""
