"""Sending mail through an SMTP server."""
