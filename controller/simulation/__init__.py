"""A cluster in memory, on a virtual clock, for the demo and the tests."""
