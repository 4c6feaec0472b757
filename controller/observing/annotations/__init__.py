"""The annotations that Capstan reads and writes."""
