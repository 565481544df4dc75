"""Finding and counting mail."""
