"""An API server in memory, with connections that can be made to fail."""
