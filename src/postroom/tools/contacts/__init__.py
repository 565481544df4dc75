"""Contacts and correspondents."""
