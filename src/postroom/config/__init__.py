"""Settings: what the owner wrote, checked."""
