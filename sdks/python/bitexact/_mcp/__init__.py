"""Recording MCP tool calls: what the proxy and the session wrapper share."""
