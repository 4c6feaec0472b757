"""The causes for which a Machine is removed, one to a file."""
