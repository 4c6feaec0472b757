"""What holds a group at its size."""
