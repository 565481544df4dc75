"""Frozen types, errors and the protocols that sources implement. No I/O."""
