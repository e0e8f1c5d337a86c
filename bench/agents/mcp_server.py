"""The credit bureau as an MCP server on stdio."""

from mcp.server.mcpserver import MCPServer

from bench.agents.lending import credit_score

if __name__ == "__main__":
    bureau = MCPServer("bureau")
    bureau.add_tool(credit_score)
    bureau.run()
