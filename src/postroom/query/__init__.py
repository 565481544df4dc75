"""The query language. Pure."""
