"""`bitexact mcp-proxy`: it passes an MCP connection on, and records the tool calls in it."""
