"""What a group's next node will be like."""
