"""Logs in PostgreSQL, a schema each. Only this package imports the optional driver."""
