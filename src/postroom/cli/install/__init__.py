"""postroom install: adding the server to an MCP client's configuration."""
