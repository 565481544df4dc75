"""An account's active Sieve script, by ManageSieve (RFC 5804)."""
