"""A real MCP server. Run as a program, it serves stdio."""

import os

import anyio
from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult
from pydantic import BaseModel


class Approval(BaseModel):
    approved: bool


def claims_server():
    server = MCPServer("claims", log_level="CRITICAL")

    @server.tool()
    async def lookup(claim: str, ctx: Context) -> str:
        await ctx.report_progress(1)
        return f"found {claim}"

    @server.tool()
    def broken() -> str:
        raise LookupError("no such claim")

    @server.tool()
    def denied() -> str:
        raise MCPError(-32001, "denied", {"policy": 7})

    @server.tool()
    async def hangs(ctx: Context) -> str:
        await ctx.report_progress(1)
        await anyio.sleep_forever()

    @server.tool()
    def dies() -> str:
        os._exit(3)

    @server.tool()
    async def asks_back(ctx: Context) -> str:
        return (await ctx.elicit("Pay?", Approval)).action

    @server.tool()
    def pay(claim: str, ctx: Context) -> str | InputRequiredResult:
        if ctx.input_responses:
            return f"paid {claim}"
        form = ElicitRequestFormParams(
            message="Pay?", requested_schema=Approval.model_json_schema()
        )
        return InputRequiredResult(input_requests={"ok": ElicitRequest(params=form)})

    @server.tool()
    async def resumes(ctx: Context) -> str:
        await ctx.close_sse_stream()
        return "resumed"

    return server


if __name__ == "__main__":
    claims_server().run()
