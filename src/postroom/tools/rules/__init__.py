"""Rules that sort mail."""
