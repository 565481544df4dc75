"""The tools, each one typed function, declared once."""
