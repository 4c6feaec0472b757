"""What needs room, with one source to a file."""
