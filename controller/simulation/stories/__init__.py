"""The scenarios that `capstan demo` plays."""
