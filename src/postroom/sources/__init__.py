"""Where mail lives. Each source implements the protocols of postroom.model."""
