"""The command line: parse, call a tool, print."""
