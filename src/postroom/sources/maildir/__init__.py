"""Maildirs, and the reader that serves any set of folders on disk."""
