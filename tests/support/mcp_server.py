"""A real MCP server: on standard input and output, or on the port that is given."""

import os
import sys

from mcp.server import MCPServer

server = MCPServer("orders", log_level="ERROR")


@server.tool(name="orders.find")
def find(number: int) -> str:
    """Find an order."""
    if number < 0:
        raise ValueError("no such order")
    return f"{os.environ.get('SHOP')} has sent order {number}."


@server.tool()
def crash() -> str:
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
