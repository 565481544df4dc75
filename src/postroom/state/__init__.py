"""What belongs to the user and cannot be rebuilt."""
