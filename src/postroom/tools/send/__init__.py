"""Drafts, sending and unsubscribing."""
