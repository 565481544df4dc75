"""Your mail, for an AI assistant, over MCP."""
