"""Locks, private files and child processes, on every platform."""
