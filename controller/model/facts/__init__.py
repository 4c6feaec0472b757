"""What Capstan knows about each kind of object."""
