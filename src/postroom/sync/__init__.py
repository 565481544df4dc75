"""Source to catalog."""
