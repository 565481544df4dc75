"""Invitations in mail."""
