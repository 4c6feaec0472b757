"""Removes exactly the chosen Machines. Start reading at protocol.py."""
