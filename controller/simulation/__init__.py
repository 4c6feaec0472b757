"""A cluster in memory, on a virtual clock, for `capstan demo` and `capstan replay --simulate`."""
