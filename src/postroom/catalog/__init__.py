"""The cache that every read is answered from: one SQLite file for each account."""
