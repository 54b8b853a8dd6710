"""An MCP server made with the official Python SDK. Usage: mcp_server.py PORT

/mcp is Streamable HTTP, /old/mcp is the same without revision 2026-07-28, and /sse is the older transport.
"""

import asyncio
import sys
from dataclasses import dataclass
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

server = MCPServer("weir-tests", log_level="WARNING")


@dataclass
class Sum:
    total: int


@server.tool()
def add(a: int, b: int) -> Sum:
    """Adds two numbers."""
    return Sum(a + b)


@server.tool(structured_output=False)
def greet(city: Annotated[str, Field(json_schema_extra={"x-mcp-header": "City"})]) -> str:
    """Greets a city. The SDK refuses the call unless a header repeats the argument."""
    return f"Hello, {city}"


@server.tool(structured_output=False)
def revision(context: Context) -> str:
    """Names the revision of the protocol that this call uses."""
    return str(context.request_context.protocol_version)


@server.tool(structured_output=False)
def chart() -> list[str | Image]:
    """Gives a caption and an image."""
    return ["Sales", Image(data=b"\x89PNG\r\n\x1a\n", format="png")]


@server.tool()
def refuse() -> str:
    """Always fails."""
    raise ToolError("the till is closed")


@server.tool()
async def hang() -> None:
    """Never answers."""
    await asyncio.Event().wait()


streamable, sse = server.streamable_http_app(), server.sse_app()


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    path = scope.get("path", "/mcp")
    if path == "/old/mcp" and (b"mcp-protocol-version", b"2026-07-28") in scope["headers"]:
        await PlainTextResponse("Unsupported protocol version", 400)(scope, receive, send)
    elif path == "/old/mcp":
        await streamable({**scope, "path": "/mcp"}, receive, send)
    else:
        await (streamable if path == "/mcp" else sse)(scope, receive, send)


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
