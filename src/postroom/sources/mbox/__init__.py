"""Files that hold many messages, each after a "From " line (RFC 4155)."""
