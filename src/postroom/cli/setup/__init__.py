"""`postroom setup`: from an address to a synced account."""
