"""Maildir and Maildir++."""
