"""A sample mailbox that needs no account."""
