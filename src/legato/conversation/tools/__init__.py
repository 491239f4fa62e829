"""Tools that the chat model can call: Python functions, MCP servers and the client's own."""
